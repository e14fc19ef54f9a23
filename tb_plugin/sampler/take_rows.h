/* Copies or marks chosen rows of a column. take.py and blocks.py hold the contracts. */

typedef struct {
    char *first;
    int64_t count;
    int is_target; /* the values go to these rows, and do not come from them */
} Column;

/* The sizes are constants at each call, so that the compiler makes a loop for each pair. */
static inline int copy_rows(Column column, size_t item_size, const char *rows, size_t row_size,
                            size_t count, char *out) {
    for (size_t i = 0; i < count; i++) {
        int64_t row = row_size == 1   ? ((const uint8_t *)rows)[i]
                      : row_size == 4 ? ((const int32_t *)rows)[i]
                                      : ((const int64_t *)rows)[i];
        row += row < 0 ? column.count : 0;
        if ((uint64_t)row >= (uint64_t)column.count) return 0;
        char *item = column.first + (size_t)row * item_size;
        if (column.is_target) memcpy(item, out + i * item_size, item_size);
        else memcpy(out + i * item_size, item, item_size);
    }
    return 1;
}

static inline int copy_items(Column column, size_t item_size, const char *rows, size_t row_size,
                             size_t count, char *out) {
    return row_size == 1   ? copy_rows(column, item_size, rows, 1, count, out)
           : row_size == 4 ? copy_rows(column, item_size, rows, 4, count, out)
                           : copy_rows(column, item_size, rows, 8, count, out);
}

static int is_item_size(Py_ssize_t size) { return size == 1 || size == 4 || size == 8; }

/* (numbers as int32, flags) sets the flag of each number. */
static PyObject *mark_numbers(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const uint32_t *numbers;
    char *flags;
    Py_ssize_t size, bound;
    if (!PyArg_ParseTuple(arguments, "y#y#", &numbers, &size, &flags, &bound)) return NULL;
    size_t at = 0, count = (size_t)size / 4, limit = bound < INT32_MAX ? (size_t)bound : INT32_MAX;
    Py_BEGIN_ALLOW_THREADS
    for (; at < count && numbers[at] < limit; at++) flags[numbers[at]] = 1;
    Py_END_ALLOW_THREADS
    if (at < count) return PyErr_Format(PyExc_IndexError, "a number lies outside its range");
    Py_RETURN_NONE;
}

/* (values, the size of one, rows, the size of one, out[, whether to copy the other way]) */
static PyObject *take_rows(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *rows;
    char *values, *out; /* Python 3.10's stable ABI has no format for a writable buffer */
    Py_ssize_t values_size, item_size, rows_size, row_size, out_size;
    int is_put = 0;
    if (!PyArg_ParseTuple(arguments, "y#ny#ny#|p", &values, &values_size, &item_size,
                          &rows, &rows_size, &row_size, &out, &out_size, &is_put))
        return NULL;
    if (!is_item_size(item_size) || !is_item_size(row_size) || out_size != rows_size / row_size * item_size)
        return PyErr_Format(PyExc_ValueError, "the sizes do not fit");
    Column column = {values, values_size / item_size, is_put};
    size_t count = (size_t)(rows_size / row_size);
    int fits;
    Py_BEGIN_ALLOW_THREADS
    fits = item_size == 1   ? copy_items(column, 1, rows, (size_t)row_size, count, out)
           : item_size == 4 ? copy_items(column, 4, rows, (size_t)row_size, count, out)
                            : copy_items(column, 8, rows, (size_t)row_size, count, out);
    Py_END_ALLOW_THREADS
    if (!fits) return PyErr_Format(PyExc_IndexError, "a row lies outside the column");
    Py_RETURN_NONE;
}
