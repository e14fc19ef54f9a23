/* Searches many values among ascending edges. segments.py holds the contract. */

/* (int64 edges, int64 values). Returns an int32 for each value. */
static PyObject *count_edges(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *edges_text, *values_text;
    Py_ssize_t edges_bytes, bytes;
    if (!PyArg_ParseTuple(arguments, "y#y#", &edges_text, &edges_bytes, &values_text, &bytes))
        return NULL;
    const Py_ssize_t edge_count = edges_bytes / 8, count = bytes / 8;
    if (edge_count > INT32_MAX) return PyErr_NoMemory();
    PyObject *result = PyByteArray_FromStringAndSize(NULL, 4 * count);
    if (!result) return NULL;
    const int64_t *edges = (const int64_t *)edges_text, *values = (const int64_t *)values_text;
    int32_t *passed = (int32_t *)PyByteArray_AsString(result);
    Py_BEGIN_ALLOW_THREADS
    for (Py_ssize_t at = 0, low = 0; at < count; at++) {
        const int64_t value = values[at];
        Py_ssize_t high = low;
        if (low > 0 && edges[low - 1] > value) low = 0;
        else if (low < edge_count && edges[low] <= value)
            high = ++low < edge_count && edges[low] <= value ? edge_count : low;
        while (low < high) {
            Py_ssize_t middle = low + (high - low) / 2;
            if (edges[middle] <= value) low = middle + 1;
            else high = middle;
        }
        passed[at] = (int32_t)low;
    }
    Py_END_ALLOW_THREADS
    return result;
}
