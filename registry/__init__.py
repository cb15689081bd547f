"""MLflow: runs, model versions, the champion alias and the record of each decision."""
