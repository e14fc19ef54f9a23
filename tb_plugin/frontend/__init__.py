"""The TensorBoard plugin and its routes: the only place that imports TensorBoard or Werkzeug."""
