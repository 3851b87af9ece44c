"""From a ledger to a predictor. The contents decide all, so order leaves no trace."""
