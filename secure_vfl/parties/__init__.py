"""What each role holds: a party's table, its preprocessing and its part of the model."""
