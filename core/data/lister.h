/* Builds a file's tree of chunk lists from left to right, holding only its right edge. */
#pragma once
#include "core/data/claim.h"

typedef struct ck_lister ck_lister;

ck_lister *ck_lister_new(ck_claim *claim);
void ck_lister_free(ck_lister *lister);
/* A chunk, a hole, or a whole list that exists already. */
bool ck_lister_add(ck_lister *lister, const struct ck_content *part, GError **error);
bool ck_lister_finish(ck_lister *lister, struct ck_content *content, GError **error);
