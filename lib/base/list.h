/* Circular intrusive lists. A zeroed head is an empty list. */
#ifndef CM_BASE_LIST_H
#define CM_BASE_LIST_H

#include <stddef.h>

typedef struct cm_link {
    struct cm_link *next, *previous;
} cm_link;

#define CM_OWNER(link, type, member) ((type *)((char *)(link)-offsetof(type, member)))

/* The link after `link`, or NULL at the end. Start with the head itself. */
static inline cm_link *cm_list_next(const cm_link *head, const cm_link *link)
{
    return link->next == head ? NULL : link->next;
}

static inline cm_link *cm_list_first(const cm_link *head)
{
    return cm_list_next(head, head);
}

static inline cm_link *cm_list_last(const cm_link *head)
{
    return head->previous == head ? NULL : head->previous;
}

static inline void cm_list_prepend(cm_link *head, cm_link *link)
{
    link->previous = head;
    link->next = head->next ? head->next : head;
    link->next->previous = link;
    head->next = link;
}

static inline void cm_list_append(cm_link *head, cm_link *link)
{
    cm_list_prepend(head->previous ? head->previous : head, link);
}

static inline void cm_list_remove(cm_link *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
}

#endif
