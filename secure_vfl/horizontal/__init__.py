"""Federated averaging with FedCS pruning, for clients that hold different rows."""
