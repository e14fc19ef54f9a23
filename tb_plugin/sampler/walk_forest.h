/* Walks a forest depth first. forest.py holds the contract. */

/* `first` and `next` are scratch for each node's first child and next sibling. Returns how many
 * nodes were reached, which is fewer than all if the parents are no forest. */
static int32_t sweep_forest(const int32_t *parent, int32_t count, int32_t *first, int32_t *next,
                            int32_t *order, int32_t *size) {
    int32_t node = -1, reached = 0;
    for (int32_t row = 0; row < count; row++) first[row] = -1;
    for (int32_t row = count - 1; row >= 0; row--) {
        if (parent[row] >= count) return 0;
        int32_t *head = parent[row] < 0 ? &node : &first[parent[row]];
        next[row] = *head;
        *head = row;
    }
    while (node >= 0) {
        size[node] = -reached;
        order[reached++] = node;
        if (first[node] >= 0) {
            node = first[node];
            continue;
        }
        for (; node >= 0; node = parent[node]) {
            size[node] += reached;
            if (next[node] >= 0) break;
        }
        if (node >= 0) node = next[node];
    }
    return reached;
}

static PyObject *walk_forest(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *parent;
    Py_ssize_t bytes;
    if (!PyArg_ParseTuple(arguments, "y#", &parent, &bytes)) return NULL;
    if (bytes / 4 >= INT32_MAX) return PyErr_NoMemory();
    int32_t count = (int32_t)(bytes / 4), reached;
    PyObject *result = PyByteArray_FromStringAndSize(NULL, 2 * bytes);
    int32_t *scratch = malloc(2 * (size_t)bytes + 1);
    if (!result || !scratch) {
        free(scratch);
        Py_XDECREF(result);
        return PyErr_NoMemory();
    }
    int32_t *out = (int32_t *)PyByteArray_AsString(result);
    Py_BEGIN_ALLOW_THREADS
    reached = sweep_forest((const int32_t *)parent, count, scratch, scratch + count, out, out + count);
    Py_END_ALLOW_THREADS
    free(scratch);
    if (reached == count) return result;
    Py_DECREF(result);
    PyErr_SetString(PyExc_ValueError, "the parents are no forest");
    return NULL;
}
