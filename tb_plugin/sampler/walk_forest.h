/* Walks a forest depth first, and answers questions about it. forest.py holds the contracts. */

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

/* (order, parent, values): adds each node's value to its parent's, from the leaves up. */
static PyObject *sum_subtrees(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *order_text, *parent_text, *values;
    Py_ssize_t bytes, parent_bytes, values_bytes;
    if (!PyArg_ParseTuple(arguments, "y#y#y#", &order_text, &bytes, &parent_text, &parent_bytes,
                          &values, &values_bytes))
        return NULL;
    Py_ssize_t count = bytes / 4, left = count;
    if (parent_bytes != bytes || values_bytes / 8 != count)
        return PyErr_Format(PyExc_ValueError, "the columns differ in length");
    PyObject *result = PyByteArray_FromStringAndSize(values, 8 * count);
    if (!result) return NULL;
    const int32_t *order = (const int32_t *)order_text, *parent = (const int32_t *)parent_text;
    uint64_t *sums = (uint64_t *)PyByteArray_AsString(result);
    Py_BEGIN_ALLOW_THREADS
    for (; left; left--) {
        int32_t node = order[left - 1];
        if (node < 0 || node >= count) break;
        int32_t above = parent[node];
        if (above >= count) break;
        if (above >= 0) sums[above] += sums[node];
    }
    Py_END_ALLOW_THREADS
    if (!left) return result;
    Py_DECREF(result);
    return PyErr_Format(PyExc_ValueError, "a node lies outside the forest");
}

/* (order, size, key, keys): a byte for each node, which is 1 if no ancestor has its key. */
static PyObject *mark_outermost(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *order_text, *size_text, *key_text;
    Py_ssize_t bytes, size_bytes, key_bytes, keys;
    if (!PyArg_ParseTuple(arguments, "y#y#y#n", &order_text, &bytes, &size_text, &size_bytes,
                          &key_text, &key_bytes, &keys))
        return NULL;
    if (size_bytes != bytes || key_bytes != bytes || keys < 0)
        return PyErr_Format(PyExc_ValueError, "the sizes do not fit");
    Py_ssize_t count = bytes / 4, place = 0;
    /* For each key, the place after the last subtree whose root has it. */
    int64_t *reached = calloc((size_t)keys + 1, sizeof *reached);
    PyObject *result = reached ? PyByteArray_FromStringAndSize(NULL, count) : PyErr_NoMemory();
    if (!result) return free(reached), NULL;
    const int32_t *order = (const int32_t *)order_text, *size = (const int32_t *)size_text;
    char *is_outermost = PyByteArray_AsString(result);
    Py_BEGIN_ALLOW_THREADS
    for (; place < count; place++) {
        int32_t node = order[place];
        int32_t key = node < 0 || node >= count ? -1 : ((const int32_t *)key_text)[node];
        if (key < 0 || key >= keys) break;
        if ((is_outermost[node] = place >= reached[key])) reached[key] = (int64_t)place + size[node];
    }
    Py_END_ALLOW_THREADS
    free(reached);
    if (place == count) return result;
    Py_DECREF(result);
    return PyErr_Format(PyExc_ValueError, "a node or a key is out of range");
}

/* Searches outwards from `near`, which is a position in `rows`, in steps that double. */
static Py_ssize_t last_not_after(const int32_t *rows, Py_ssize_t count, int32_t row,
                                 Py_ssize_t near) {
    Py_ssize_t low = near, high = near + 1, step = 1;
    for (; low > 0 && rows[low] > row; step *= 2) high = low, low = low > step ? low - step : 0;
    for (; high < count && rows[high] <= row; step *= 2)
        low = high, high = count - high > step ? high + step : count;
    while (high - low > 1) {
        Py_ssize_t middle = low + (high - low) / 2;
        if (rows[middle] <= row) low = middle;
        else high = middle;
    }
    return low;
}

/* (ascending rows, wanted rows) */
static PyObject *find_positions(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *rows_text, *wanted_text;
    Py_ssize_t rows_bytes, bytes;
    if (!PyArg_ParseTuple(arguments, "y#y#", &rows_text, &rows_bytes, &wanted_text, &bytes))
        return NULL;
    if (rows_bytes / 4 > INT32_MAX) return PyErr_NoMemory();
    PyObject *result = PyByteArray_FromStringAndSize(NULL, bytes / 4 * 4);
    if (!result) return NULL;
    const int32_t *rows = (const int32_t *)rows_text, *wanted = (const int32_t *)wanted_text;
    int32_t *found = (int32_t *)PyByteArray_AsString(result);
    Py_BEGIN_ALLOW_THREADS
    for (Py_ssize_t at = 0, near = 0; at < bytes / 4; at++) {
        found[at] = -1;
        if (wanted[at] < 0 || rows_bytes < 4) continue;
        near = last_not_after(rows, rows_bytes / 4, wanted[at], near);
        if (rows[near] == wanted[at]) found[at] = (int32_t)near;
    }
    Py_END_ALLOW_THREADS
    return result;
}
