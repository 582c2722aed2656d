#include "track/reference.h"

#include "base/error.h"
#include "base/heap.h"

#include <stdlib.h>
#include <string.h>

#define PAGE (16 * CM_KIB)

typedef struct cm_reference_page {
    uint8_t *bytes; /* NULL if all are `value` */
    uint8_t value;
} page;

bool cm_reference_init(cm_reference *reference, size_t size)
{
    *reference = (cm_reference){cm_marks_make(size, false), size,
                                cm_allocate_zeroed(cm_divide_up(size, PAGE) * sizeof(page))};
    return reference->pages;
}

void cm_reference_free(cm_reference *reference)
{
    for (size_t i = 0; i < cm_divide_up(reference->size, PAGE); i++)
        free(reference->pages[i].bytes);
    free(reference->pages);
    cm_marks_free(&reference->known);
}

/* The last page may have had only `size` bytes. */
static cm_status complete(page *page, size_t size)
{
    if (!page->bytes)
        return CM_OK;
    uint8_t *bytes = cm_reallocate(page->bytes, PAGE);
    if (!bytes)
        return CM_ERROR_HOST_MEMORY;
    memset(bytes + size, 0, PAGE - size);
    page->bytes = bytes;
    return CM_OK;
}

cm_status cm_reference_grow(cm_reference *reference, size_t size)
{
    if (size <= reference->size)
        return CM_OK;
    size_t old_count = cm_divide_up(reference->size, PAGE), count = cm_divide_up(size, PAGE);
    page *pages = cm_reallocate(reference->pages, count * sizeof *pages);
    if (!pages)
        return CM_ERROR_HOST_MEMORY;
    reference->pages = pages;
    memset(pages + old_count, 0, (count - old_count) * sizeof *pages);
    CM_TRY(reference->size % PAGE ? complete(&pages[old_count - 1], reference->size % PAGE)
                                  : CM_OK);
    CM_TRY(cm_marks_grow(&reference->known, size));
    reference->size = size;
    return CM_OK;
}

void cm_reference_forget(cm_reference *reference, const cm_grid *bytes)
{
    cm_marks_remove(&reference->known, bytes, (cm_span){0, reference->size});
}

/* Takes what lies in one page off `rest`. */
static bool next_piece(cm_span *rest, cm_span *piece)
{
    *piece = (cm_span){rest->start, cm_min(rest->end, (rest->start / PAGE + 1) * PAGE)};
    rest->start = piece->end;
    return piece->start < piece->end;
}

static bool are_all(const uint8_t *bytes, size_t size, uint8_t value)
{
    return bytes[0] == value && memcmp(bytes, bytes + 1, size - 1) == 0;
}

/* `bytes` is NULL if all are `value`. */
static void store(cm_reference *reference, cm_span piece, const uint8_t *bytes, uint8_t value)
{
    page *page = &reference->pages[piece.start / PAGE];
    size_t size = cm_span_size(piece);
    size_t page_size = cm_min(PAGE, reference->size - piece.start / PAGE * PAGE);
    if (!bytes && (size == page_size || (!page->bytes && page->value == value))) {
        free(page->bytes);
        *page = (struct cm_reference_page){NULL, value};
        return;
    }
    if (!page->bytes && (page->bytes = cm_reallocate(NULL, page_size)))
        memset(page->bytes, page->value, page_size);
    if (!page->bytes)
        cm_reference_forget(reference, &(cm_grid){piece.start, size, 1, 0, 1, 0});
    else if (bytes)
        memcpy(page->bytes + piece.start % PAGE, bytes, size);
    else
        memset(page->bytes + piece.start % PAGE, value, size);
}

void cm_reference_fill(cm_reference *reference, cm_span span, uint8_t value)
{
    cm_marks_add(&reference->known, span);
    for (cm_span piece; next_piece(&span, &piece);)
        store(reference, piece, NULL, value);
}

static size_t compare(const cm_reference *reference, cm_span piece, const uint8_t *bytes)
{
    const page *page = &reference->pages[piece.start / PAGE];
    const uint8_t *expected = page->bytes ? page->bytes + piece.start % PAGE : NULL;
    size_t size = cm_span_size(piece), same = 0;
    if (expected ? memcmp(expected, bytes, size) == 0 : are_all(bytes, size, page->value))
        return CM_NO_DIFFERENCE;
    while (same < size - 1 && bytes[same] == (expected ? expected[same] : page->value))
        same++;
    return piece.start + same;
}

size_t cm_reference_update(cm_reference *reference, cm_span span, const uint8_t *bytes)
{
    size_t first = CM_NO_DIFFERENCE, known = 0;
    for (cm_span rest = span, run; cm_marks_next(&reference->known, &rest, &run);) {
        known += cm_span_size(run);
        for (cm_span piece; first == CM_NO_DIFFERENCE && next_piece(&run, &piece);)
            first = compare(reference, piece, bytes + (piece.start - span.start));
    }
    if (first == CM_NO_DIFFERENCE && known == cm_span_size(span))
        return first;

    cm_marks_add(&reference->known, span);
    for (cm_span rest = span, piece; next_piece(&rest, &piece);) {
        const uint8_t *own = bytes + (piece.start - span.start);
        store(reference, piece, are_all(own, cm_span_size(piece), own[0]) ? NULL : own, own[0]);
    }
    return first;
}
