/* One lane of a window in one pass. With numpy, half the time goes to paging in temporaries. */

#define EDGES_AHEAD 16

typedef struct {
    Pyramid duration;
    const int64_t *start;
    const uint64_t *busy_before; /* the sums may wrap round */
    int64_t first, stop;
} Lane;

/* Each array has room for one value an edge. */
typedef struct {
    int64_t *row_at_edge, *wide_row, *bucket, *started, *busy, *reach, *stop, *longest_row;
    size_t wide, used;
} LaneSample;

/* How far a row that starts before the edge reaches past it. */
static int64_t overhang(const Lane *lane, int64_t row, int64_t edge) {
    int64_t end = lane->start[row] + lane->duration.values[row];
    return end > edge ? end - edge : 0;
}

/* Slices are disjoint, so only a bucket's last one can be wide or reach into the next. */
static void fill_buckets(const Lane *lane, const int64_t *edges, size_t count, int64_t widest,
                         LaneSample *out) {
    const int64_t *rows = out->row_at_edge, *duration = lane->duration.values;
    int64_t inflow = rows[0] > lane->first ? overhang(lane, rows[0] - 1, edges[0]) : 0;
    if (inflow && duration[rows[0] - 1] >= widest) out->wide_row[out->wide++] = rows[0] - 1, inflow = 0;
    for (size_t i = 0; i + 1 < count; i++) {
        if (i + EDGES_AHEAD < count) {
            PREFETCH(duration + rows[i + EDGES_AHEAD]);
            PREFETCH(lane->busy_before + rows[i + EDGES_AHEAD]);
        }
        int64_t first = rows[i], stop = rows[i + 1], reach = first - (inflow > 0), outflow = 0;
        if (stop > first) {
            if (duration[stop - 1] >= widest) out->wide_row[out->wide++] = --stop;
            else outflow = overhang(lane, stop - 1, edges[i + 1]);
        }
        if (stop > reach) {
            size_t at = out->used++;
            int64_t whole = (int64_t)(lane->busy_before[stop] - lane->busy_before[first]);
            out->bucket[at] = (int64_t)i, out->started[at] = stop - first;
            out->busy[at] = whole - outflow + inflow;
            out->reach[at] = reach, out->stop[at] = stop;
        }
        inflow = outflow;
    }
}

/* (start, duration, block_max, block_row, busy_before, edges, widest, first, stop)
 * -> (wide_row, bucket, started, busy, longest_row), as int64 bytes. */
static PyObject *sample_lane(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *start, *duration, *block_max, *block_row, *busy_before, *edge_bytes;
    Py_ssize_t start_size, duration_size, max_size, row_size, busy_size, edges_size;
    long long widest, first, stop;
    if (!PyArg_ParseTuple(arguments, "y#y#y#y#y#y#LLL", &start, &start_size, &duration, &duration_size,
                          &block_max, &max_size, &block_row, &row_size, &busy_before, &busy_size,
                          &edge_bytes, &edges_size, &widest, &first, &stop))
        return NULL;
    Lane lane = {{(const int64_t *)duration, (const int64_t *)block_max, (const int32_t *)block_row,
                  duration_size / 8},
                 (const int64_t *)start, (const uint64_t *)busy_before, first, stop};
    const int64_t *edges = (const int64_t *)edge_bytes;
    size_t count = (size_t)edges_size / 8;
    if (!is_whole(&lane.duration, max_size, row_size) || start_size != duration_size ||
        busy_size != duration_size + 8 || count < 2 || first < 0 || first > stop ||
        stop > lane.duration.rows) {
        PyErr_SetString(PyExc_ValueError, "the columns differ in length, or the lane is outside them");
        return NULL;
    }
    int64_t *room = malloc(8 * count * sizeof *room);
    if (!room) return PyErr_NoMemory();
    LaneSample out = {room, room + count, room + 2 * count, room + 3 * count, room + 4 * count,
                      room + 5 * count, room + 6 * count, room + 7 * count, 0, 0};
    Py_BEGIN_ALLOW_THREADS
    find_first_rows(lane.start, first, stop, edges, out.row_at_edge, count);
    fill_buckets(&lane, edges, count, widest, &out);
    find_largest_rows(&lane.duration, out.reach, out.stop, out.longest_row, out.used);
    Py_END_ALLOW_THREADS
    Py_ssize_t wide_size = 8 * (Py_ssize_t)out.wide, used_size = 8 * (Py_ssize_t)out.used;
    PyObject *result = Py_BuildValue("y#y#y#y#y#", (char *)out.wide_row, wide_size, (char *)out.bucket,
                                     used_size, (char *)out.started, used_size, (char *)out.busy,
                                     used_size, (char *)out.longest_row, used_size);
    free(room);
    return result;
}
