/* A counting sort by group, and a merge sort by time. ordering.py holds the contracts. */

/* One more than the largest group, or -1 if any is negative. */
static int64_t count_groups(const int32_t *group, Py_ssize_t count) {
    int32_t least = 0, most = -1;
    for (Py_ssize_t row = 0; row < count; row++) {
        if (group[row] < least) least = group[row];
        if (group[row] > most) most = group[row];
    }
    return least < 0 ? -1 : (int64_t)most + 1;
}

/* `offsets` has a place for each group and one more. */
static void sort_by_group(const int32_t *group, Py_ssize_t count, int64_t groups, int64_t *offsets,
                          int32_t *order) {
    memset(offsets, 0, ((size_t)groups + 1) * sizeof *offsets);
    for (Py_ssize_t row = 0; row < count; row++) offsets[group[row]]++;
    for (int64_t at = 1; at <= groups; at++) offsets[at] += offsets[at - 1];
    for (Py_ssize_t row = count; row--;) order[--offsets[group[row]]] = (int32_t)row;
}

static inline int precedes(const Intervals *in, const int8_t *tiebreak, int32_t a, int32_t b) {
    if (in->start[a] != in->start[b]) return in->start[a] < in->start[b];
    if (in->duration[a] != in->duration[b]) return in->duration[a] > in->duration[b];
    return tiebreak[a] < tiebreak[b];
}

/* Stable. `spare` has room for half of the rows. Only where the halves overlap is anything moved. */
static void sort_by_time(const Intervals *in, const int8_t *tiebreak, int32_t *rows, size_t count,
                         int32_t *spare) {
    size_t sorted = 1, half = count / 2;
    while (sorted < count && !precedes(in, tiebreak, rows[sorted], rows[sorted - 1])) sorted++;
    if (sorted >= count) return;
    if (sorted < half) sort_by_time(in, tiebreak, rows, half, spare);
    sort_by_time(in, tiebreak, rows + half, count - half, spare);
    size_t out = half, left = 0, right = half;
    while (out && precedes(in, tiebreak, rows[half], rows[out - 1])) out--;
    size_t moved = half - out;
    memcpy(spare, rows + out, moved * sizeof *rows);
    while (left < moved) {
        int is_right = right < count && precedes(in, tiebreak, rows[right], spare[left]);
        rows[out++] = is_right ? rows[right++] : spare[left++];
    }
}

/* Sets `order` and `offsets` to new bytearrays, and returns the number of groups; or else -1. */
static int64_t partition_rows(const int32_t *group, Py_ssize_t count, PyObject **order,
                              PyObject **offsets) {
    int64_t groups = count > INT32_MAX ? -1 : count_groups(group, count);
    if (groups < 0) return PyErr_SetString(PyExc_ValueError, "a negative group, or too many rows"), -1;
    if (!(*order = PyByteArray_FromStringAndSize(NULL, 4 * count))) return -1;
    if (!(*offsets = PyByteArray_FromStringAndSize(NULL, 8 * (groups + 1)))) {
        Py_DECREF(*order);
        return -1;
    }
    int64_t *edges = (int64_t *)PyByteArray_AsString(*offsets);
    int32_t *rows = (int32_t *)PyByteArray_AsString(*order);
    Py_BEGIN_ALLOW_THREADS
    sort_by_group(group, count, groups, edges, rows);
    Py_END_ALLOW_THREADS
    return groups;
}

static PyObject *partition(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *group;
    Py_ssize_t bytes;
    PyObject *order, *offsets;
    if (!PyArg_ParseTuple(arguments, "y#", &group, &bytes)) return NULL;
    if (partition_rows((const int32_t *)group, bytes / 4, &order, &offsets) < 0) return NULL;
    return Py_BuildValue("NN", order, offsets);
}

static PyObject *order_intervals(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *group, *start, *duration, *tiebreak;
    Py_ssize_t group_bytes, start_bytes, duration_bytes, count;
    PyObject *order, *offsets;
    if (!PyArg_ParseTuple(arguments, "y#y#y#y#", &group, &group_bytes, &start, &start_bytes,
                          &duration, &duration_bytes, &tiebreak, &count))
        return NULL;
    if (group_bytes != 4 * count || start_bytes != 8 * count || duration_bytes != 8 * count)
        return PyErr_Format(PyExc_ValueError, "the columns differ in length");
    Intervals in = {(const int32_t *)group, (const int64_t *)start, (const int64_t *)duration, count};
    int64_t groups = partition_rows(in.group, count, &order, &offsets);
    if (groups < 0) return NULL;
    const int64_t *edges = (int64_t *)PyByteArray_AsString(offsets);
    int32_t *rows = (int32_t *)PyByteArray_AsString(order), *spare = malloc(2 * (size_t)count + 4);
    if (!spare) {
        Py_DECREF(order);
        Py_DECREF(offsets);
        return PyErr_NoMemory();
    }
    Py_BEGIN_ALLOW_THREADS
    for (int64_t at = 0; at < groups; at++)
        sort_by_time(&in, (const int8_t *)tiebreak, rows + edges[at], (size_t)(edges[at + 1] - edges[at]), spare);
    Py_END_ALLOW_THREADS
    free(spare);
    Py_DECREF(offsets);
    return order;
}
