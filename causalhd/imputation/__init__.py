"""Controls that some rows lack: multiple imputation, and indicators of the gaps."""
