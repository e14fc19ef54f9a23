/* Sums and maxima by group. arrays.py holds the contracts. Both functions take (group, values,
 * groups), and return None if some group is not one of those. */

typedef struct {
    const int32_t *group;
    const int64_t *values;
    Py_ssize_t count, groups;
} Grouped;

/* Returns a bytearray with 8 bytes for each group, or NULL. */
static PyObject *parse_grouped(PyObject *arguments, Grouped *in) {
    const char *group, *values;
    Py_ssize_t group_bytes, values_bytes, groups;
    if (!PyArg_ParseTuple(arguments, "y#y#n", &group, &group_bytes, &values, &values_bytes, &groups))
        return NULL;
    if (values_bytes / 8 != group_bytes / 4 || groups < 0 || groups > PY_SSIZE_T_MAX / 8)
        return PyErr_Format(PyExc_ValueError, "the sizes do not fit");
    *in = (Grouped){(const int32_t *)group, (const int64_t *)values, group_bytes / 4, groups};
    return PyByteArray_FromStringAndSize(NULL, 8 * groups);
}

static PyObject *unless_cut_short(PyObject *result, const Grouped *in, Py_ssize_t rows_read) {
    if (rows_read == in->count) return result;
    Py_DECREF(result);
    Py_RETURN_NONE;
}

static PyObject *sum_groups(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Grouped in;
    PyObject *result = parse_grouped(arguments, &in);
    if (!result) return NULL;
    double *sums = (double *)PyByteArray_AsString(result);
    Py_ssize_t row = 0;
    Py_BEGIN_ALLOW_THREADS
    for (Py_ssize_t group = 0; group < in.groups; group++) sums[group] = 0;
    for (; row < in.count; row++) {
        int32_t group = in.group[row];
        if (group < 0 || group >= in.groups) break;
        sums[group] += (double)in.values[row];
    }
    Py_END_ALLOW_THREADS
    return unless_cut_short(result, &in, row);
}

static PyObject *argmax_groups(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Grouped in;
    PyObject *result = parse_grouped(arguments, &in);
    if (!result) return NULL;
    int64_t *best = (int64_t *)PyByteArray_AsString(result);
    Py_ssize_t row = 0;
    Py_BEGIN_ALLOW_THREADS
    for (Py_ssize_t group = 0; group < in.groups; group++) best[group] = -1;
    for (; row < in.count; row++) {
        int32_t group = in.group[row];
        if (group < 0 || group >= in.groups) break;
        if (best[group] < 0 || in.values[row] > in.values[best[group]]) best[group] = row;
    }
    Py_END_ALLOW_THREADS
    return unless_cut_short(result, &in, row);
}
