"""What the notebooks call, beside the layers below. A stage writes only to its scratch folder."""
