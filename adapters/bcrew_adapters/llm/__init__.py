"""Language models, hosted and local, behind the model port."""
