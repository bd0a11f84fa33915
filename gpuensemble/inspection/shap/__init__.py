"""SHAP values: the public function, and its steps from a whole model down to the kernels."""
