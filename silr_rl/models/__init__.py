"""Language models, local or served: finding, loading, sampling and scoring."""
