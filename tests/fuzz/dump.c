/* Scans standard input and writes all that the scanner made, so that two builds can be compared. */
#include <stdio.h>

#include "scanner.c"

#if defined(SCAN_NEON) == defined(TBTRACE_SCALAR)
#error "this is to be either the NEON build or the portable one"
#endif

int main(void) {
    Buffer text = {0};
    for (size_t got = 1; got; text.size += got) got = fread(reserve(&text, 4096), 1, 4096, stdin);
    Scanner *s = new_scanner(text.bytes, text.size);
    scan_all(s);
    printf("%zu\n", s->records);
    size_t block_size, fields_size = offsetof(Row, phase) + 1; /* padding follows */
    unsigned char *block = block_of(s, &block_size);
    for (size_t i = 0; i < s->records; i++) {
        fwrite(row_of(s, i), 1, fields_size, stdout);
        fwrite(row_of(s, i)->args, sizeof(int64_t), (size_t)s->arg_columns, stdout);
    }
    Buffer made[] = {{block, block_size, 0}, s->readings, s->strings.text};
    for (size_t i = 0; i < sizeof made / sizeof *made; i++)
        if (made[i].size) fwrite(made[i].bytes, 1, made[i].size, stdout);
    return 0;
}
