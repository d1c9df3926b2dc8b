"""What any program runs on: views, the ledger, costs, and the two runners."""
