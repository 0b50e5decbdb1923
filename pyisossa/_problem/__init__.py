"""From a model and measurements to weighted residuals and their Jacobian."""
