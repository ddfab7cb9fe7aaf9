"""From a lender's file to canonical rows, and back."""
