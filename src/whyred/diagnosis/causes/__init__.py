"""One module or folder for each cause. `whyred.diagnosis.registry` lists them."""
