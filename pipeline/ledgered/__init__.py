"""The one layer between the learners and the ledger."""
