/* The XML of S3's and STS's replies, as a tree of elements. */
#pragma once
#include "core/util/error.h"

typedef struct ck_xml {
	char *name;
	GString *text;
	GPtrArray *children;
	struct ck_xml *parent;
} ck_xml;

/* NULL unless `bytes` is a whole document of modest size, without a DTD, whose root is `root`. */
ck_xml *ck_xml_parse(GBytes *bytes, const char *root);
void ck_xml_free(ck_xml *element);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_xml, ck_xml_free)

/* The first child of that name, or NULL. `element` may be NULL. */
const ck_xml *ck_xml_child(const ck_xml *element, const char *name);
/* That child's text, or "". */
const char *ck_xml_text(const ck_xml *element, const char *name);
