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
    for (Cursor p = s->data; p < s->end; p++) p = scan_events(s, p, s->end);
    printf("%zu\n", s->rows.size / s->row_size);
    Buffer made[] = {s->rows, s->args, s->readings, s->strings.text};
    for (size_t i = 0; i < sizeof made / sizeof *made; i++)
        if (made[i].size) fwrite(made[i].bytes, 1, made[i].size, stdout);
    return 0;
}
