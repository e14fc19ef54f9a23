/* Passes over codes that look each one up in a small table. marks.py holds the contracts. */

static PyObject *refuse_code(PyObject *result) {
    Py_XDECREF(result);
    return PyErr_Format(PyExc_IndexError, "a code or a row lies outside its table");
}

/* (int32 codes, int8 table, int32 out as long as the codes). Returns how many it wrote. */
static PyObject *find_marked(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *codes_text, *table;
    char *out_text;
    Py_ssize_t codes_bytes, size, out_bytes, at = 0, found = 0;
    if (!PyArg_ParseTuple(arguments, "y#y#y#", &codes_text, &codes_bytes, &table, &size, &out_text,
                          &out_bytes))
        return NULL;
    const Py_ssize_t count = codes_bytes / 4;
    if (out_bytes != codes_bytes || count > INT32_MAX)
        return PyErr_Format(PyExc_ValueError, "the columns differ in length");
    const int32_t *codes = (const int32_t *)codes_text;
    const char *marks = table;
    const uint64_t limit = (uint64_t)size;
    int32_t *out = (int32_t *)out_text;
    Py_BEGIN_ALLOW_THREADS
    for (; at < count; at++) {
        int64_t code = codes[at];
        if ((uint64_t)code >= limit) break;
        if (marks[code]) out[found++] = (int32_t)at;
    }
    Py_END_ALLOW_THREADS
    return at == count ? PyLong_FromSsize_t(found) : refuse_code(NULL);
}

typedef struct {
    const int32_t *parent, *code;
    const int8_t *table;
    Py_ssize_t rows, codes;
    int wanted, levels;
} MarkedForest;

static int climb_rows(MarkedForest in, const int32_t *rows, Py_ssize_t count, int32_t *top,
                      int8_t *met) {
    for (Py_ssize_t at = 0; at < count; at++) {
        int32_t row = rows[at], found = row;
        int8_t marks = 0;
        for (int level = 0; level < in.levels && row >= 0 && marks >= 0; level++) {
            if (row >= in.rows) return 0;
            int32_t code = in.code[row];
            if (code < 0 || code >= in.codes) return 0;
            int8_t mark = in.table[code];
            if (mark < 0 || mark & in.wanted) found = row;
            marks |= mark;
            row = in.parent[row];
        }
        top[at] = found, met[at] = marks;
    }
    return 1;
}

/* (rows, parent, code, table, wanted, levels). Returns an int32 for each row, then an int8. */
static PyObject *climb_marked(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *rows, *parent, *code, *table;
    Py_ssize_t rows_bytes, parent_bytes, code_bytes, codes;
    int wanted, levels, fits;
    if (!PyArg_ParseTuple(arguments, "y#y#y#y#ii", &rows, &rows_bytes, &parent, &parent_bytes, &code,
                          &code_bytes, &table, &codes, &wanted, &levels))
        return NULL;
    if (parent_bytes != code_bytes)
        return PyErr_Format(PyExc_ValueError, "the columns differ in length");
    MarkedForest in = {(const int32_t *)parent, (const int32_t *)code, (const int8_t *)table,
                       parent_bytes / 4, codes, wanted, levels};
    Py_ssize_t count = rows_bytes / 4;
    PyObject *result = PyByteArray_FromStringAndSize(NULL, 5 * count);
    if (!result) return NULL;
    int32_t *top = (int32_t *)PyByteArray_AsString(result);
    Py_BEGIN_ALLOW_THREADS
    fits = climb_rows(in, (const int32_t *)rows, count, top, (int8_t *)(top + count));
    Py_END_ALLOW_THREADS
    return fits ? result : refuse_code(result);
}

/* A bit for each of 32 numbers, and how many bits are set in the words before this one. */
typedef struct {
    uint32_t bits, before;
} BitWord;

static inline uint32_t count_bits(uint32_t bits) {
    bits -= bits >> 1 & 0x55555555u;
    bits = (bits & 0x33333333u) + (bits >> 2 & 0x33333333u);
    return ((bits + (bits >> 4)) & 0x0F0F0F0Fu) * 0x01010101u >> 24;
}

/* Returns how many distinct numbers there are, or -1 for one that is not below `bound`. */
static int64_t rank_numbers(const uint32_t *numbers, size_t count, uint32_t bound, BitWord *words,
                            uint32_t *rank) {
    uint32_t distinct = 0;
    for (size_t at = 0; at < count; at++) {
        uint32_t number = numbers[at], bit = 1u << number % 32;
        if (number >= bound) return -1;
        if (!(words[number / 32].bits & bit)) words[number / 32].bits |= bit;
    }
    for (size_t word = 0; word <= bound / 32; word++) {
        words[word].before = distinct;
        distinct += count_bits(words[word].bits);
    }
    for (size_t at = 0; at < count; at++) {
        uint32_t number = numbers[at];
        if (number >= bound) return -1; /* a mapped file can change between the passes */
        BitWord word = words[number / 32];
        rank[at] = word.before + count_bits(word.bits & ((1u << number % 32) - 1));
    }
    return distinct;
}

/* (int32 numbers, bound, int32 out as long as the numbers). Returns the distinct ones as int64. */
static PyObject *rank_codes(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *numbers;
    char *out;
    Py_ssize_t bytes, bound, out_bytes;
    int64_t count;
    if (!PyArg_ParseTuple(arguments, "y#ny#", &numbers, &bytes, &bound, &out, &out_bytes))
        return NULL;
    if (out_bytes != bytes || bound < 0 || bound > INT32_MAX)
        return PyErr_Format(PyExc_ValueError, "the sizes do not fit");
    BitWord *words = calloc((size_t)bound / 32 + 1, sizeof *words);
    if (!words) return PyErr_NoMemory();
    Py_BEGIN_ALLOW_THREADS
    count = rank_numbers((const uint32_t *)numbers, (size_t)bytes / 4, (uint32_t)bound, words,
                         (uint32_t *)out);
    Py_END_ALLOW_THREADS
    PyObject *result = count < 0 ? refuse_code(NULL) : PyByteArray_FromStringAndSize(NULL, 8 * count);
    if (result) {
        int64_t *distinct = (int64_t *)PyByteArray_AsString(result);
        Py_BEGIN_ALLOW_THREADS
        for (int64_t word = 0; word <= bound / 32; word++)
            for (uint32_t bits = words[word].bits; bits; bits &= bits - 1)
                *distinct++ = 32 * word + count_bits(~bits & (bits - 1));
        Py_END_ALLOW_THREADS
    }
    free(words);
    return result;
}
