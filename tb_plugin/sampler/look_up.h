/* The look-ups of a window. In a large trace nearly every read misses the processor's cache, so
 * many look-ups advance in step, without branches, and their reads overlap. */

#define LOOK_UPS 128
#ifdef __GNUC__
#define PREFETCH(address) __builtin_prefetch(address)
#else
#define PREFETCH(address) (void)(address)
#endif

/* Each `found[i]` at first, first + stride, ... lies between its neighbours `reach` away. */
static void bisect_in_step(const int64_t *times, const int64_t *edges, int64_t *found, size_t count,
                           size_t first, size_t reach) {
    int64_t left[LOOK_UPS], most = 0;
    size_t used = 0, stride = 2 * reach;
    for (size_t i = first; i < count - 1 && used < LOOK_UPS; i += stride, used++) {
        found[i] = found[i - reach];
        left[used] = found[i + reach < count ? i + reach : count - 1] - found[i];
        most |= left[used];
    }
    for (; most; most >>= 1)
        for (size_t k = 0, i = first; k < used; k++, i += stride) {
            if (!left[k]) continue;
            int64_t half = left[k] >> 1, is_before = times[found[i] + half] < edges[i];
            found[i] += -is_before & (left[k] - half);
            left[k] = half;
            PREFETCH(times + found[i] + (half >> 1));
        }
}

static int64_t bisect(const int64_t *times, int64_t low, int64_t high, int64_t edge) {
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (times[middle] < edge) low = middle + 1;
        else high = middle;
    }
    return low;
}

static void find_first_rows(const int64_t *times, int64_t low, int64_t high, const int64_t *edges,
                            int64_t *found, size_t count) {
    size_t reach = 1;
    found[0] = bisect(times, low, high, edges[0]);
    found[count - 1] = bisect(times, found[0], high, edges[count - 1]);
    while (2 * reach < count) reach *= 2;
    for (; reach; reach /= 2)
        for (size_t first = reach; first < count; first += 2 * reach * LOOK_UPS)
            bisect_in_step(times, edges, found, count, first, reach);
}

/* (times, edges), both sorted -> for each edge, the first time that is not before it. */
static PyObject *first_rows(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *time_bytes, *edge_bytes;
    Py_ssize_t times_size, edges_size;
    if (!PyArg_ParseTuple(arguments, "y#y#", &time_bytes, &times_size, &edge_bytes, &edges_size))
        return NULL;
    size_t count = (size_t)edges_size / 8;
    PyObject *result = PyByteArray_FromStringAndSize(NULL, 8 * (Py_ssize_t)count);
    if (!result || !count) return result;
    const int64_t *times = (const int64_t *)time_bytes, *edges = (const int64_t *)edge_bytes;
    int64_t *found = (int64_t *)PyByteArray_AsString(result);
    Py_BEGIN_ALLOW_THREADS
    find_first_rows(times, 0, times_size / 8, edges, found, count);
    Py_END_ALLOW_THREADS
    return result;
}

typedef struct {
    const int64_t *values, *block_max;
    const int32_t *block_row;
    int64_t rows;
} Pyramid;

/* Blocks of up to 4 values are not stored, since they lie in a cache line that is read anyway. */
#define FIRST_STORED_HEIGHT 3

/* Reads the unstored blocks at the ends of a range, and narrows that to stored ones. */
static inline void climb_values(const int64_t *values, int64_t *low, int64_t *high, int64_t *best,
                                int64_t *place) {
    for (int height = 0; height < FIRST_STORED_HEIGHT && *low < *high; height++) {
        for (int is_high = 0; is_high < 2; is_high++) {
            int64_t end = is_high ? *high : *low, row = (end - is_high) << height;
            for (int i = 0; i < 1 << height; i++, row++) {
                int64_t wins = -(end & (values[row] > *best));
                *best ^= wins & (*best ^ values[row]), *place ^= wins & (*place ^ row);
            }
        }
        *low = (*low + 1) >> 1, *high >>= 1;
    }
}

/* A place below `rows` is a row of the values, and any other is `rows` past a block. */
static void climb_in_step(const Pyramid *pyramid, const int64_t *first, const int64_t *stop,
                          int64_t *place, size_t count) {
    int64_t low[LOOK_UPS], high[LOOK_UPS], best[LOOK_UPS], rows = pyramid->rows, unread = 0;
    for (size_t k = 0; k < count; k++)
        best[k] = pyramid->values[place[k] = low[k] = first[k]], high[k] = stop[k];
    for (size_t k = 0; k < count; k++) {
        climb_values(pyramid->values, &low[k], &high[k], &best[k], &place[k]);
        if (low[k] < high[k]) unread = 1, PREFETCH(pyramid->block_max + high[k]);
    }
    for (int64_t offset = 0, size = rows >> FIRST_STORED_HEIGHT; unread; offset += size, size /= 2) {
        const int64_t *level = pyramid->block_max + offset;
        unread = 0;
        for (size_t k = 0; k < count; k++) {
            if (low[k] >= high[k]) continue;
            for (int is_high = 0; is_high < 2; is_high++) {
                int64_t end = is_high ? high[k] : low[k], value = level[end - is_high];
                int64_t wins = -(end & (value > best[k]));
                best[k] ^= wins & (best[k] ^ value);
                place[k] ^= wins & (place[k] ^ (rows + offset + end - is_high));
            }
            low[k] = (low[k] + 1) >> 1, high[k] >>= 1;
            unread |= low[k] < high[k];
            PREFETCH(level + size + high[k]);
        }
    }
    for (size_t k = 0; k < count; k++)
        if (place[k] >= rows) place[k] = pyramid->block_row[place[k] - rows];
}

static void find_largest_rows(const Pyramid *pyramid, const int64_t *first, const int64_t *stop,
                              int64_t *rows, size_t count) {
    for (size_t at = 0; at < count; at += LOOK_UPS)
        climb_in_step(pyramid, first + at, stop + at, rows + at,
                      count - at < LOOK_UPS ? count - at : LOOK_UPS);
}

static int is_whole(const Pyramid *pyramid, Py_ssize_t max_size, Py_ssize_t row_size) {
    int64_t blocks = 0;
    for (int64_t size = pyramid->rows >> FIRST_STORED_HEIGHT; size; size /= 2) blocks += size;
    return max_size == 8 * blocks && row_size == 4 * blocks;
}

/* (values, block_max, block_row, first, stop) -> a row of the largest value in each range. */
static PyObject *largest_rows(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *values, *block_max, *block_row, *first_bytes, *stop_bytes;
    Py_ssize_t values_size, max_size, row_size, first_size, stop_size;
    if (!PyArg_ParseTuple(arguments, "y#y#y#y#y#", &values, &values_size, &block_max, &max_size,
                          &block_row, &row_size, &first_bytes, &first_size, &stop_bytes, &stop_size))
        return NULL;
    Pyramid pyramid = {(const int64_t *)values, (const int64_t *)block_max,
                       (const int32_t *)block_row, values_size / 8};
    const int64_t *first = (const int64_t *)first_bytes, *stop = (const int64_t *)stop_bytes;
    size_t count = (size_t)first_size / 8;
    int fits = is_whole(&pyramid, max_size, row_size) && stop_size == first_size;
    for (size_t i = 0; fits && i < count; i++)
        fits = 0 <= first[i] && first[i] < stop[i] && stop[i] <= pyramid.rows;
    if (!fits) {
        PyErr_SetString(PyExc_ValueError, "a range is empty or outside the pyramid");
        return NULL;
    }
    PyObject *result = PyByteArray_FromStringAndSize(NULL, 8 * (Py_ssize_t)count);
    if (!result) return NULL;
    int64_t *rows = (int64_t *)PyByteArray_AsString(result);
    Py_BEGIN_ALLOW_THREADS
    find_largest_rows(&pyramid, first, stop, rows, count);
    Py_END_ALLOW_THREADS
    return result;
}
