#include "core/store/xml.h"

#include <expat.h>

/* A full page of a listing has about 10,000 elements, four deep. */
#define MOST_ELEMENTS 100000
#define MOST_DEPTH 16

struct builder {
	XML_Parser parser;
	ck_xml *root, *open;
	unsigned elements, depth;
};

void ck_xml_free(ck_xml *element)
{
	g_free(element->name);
	g_string_free(element->text, true);
	g_ptr_array_unref(element->children);
	g_free(element);
}

static void free_child(void *element)
{
	ck_xml_free(element);
}

static void open_element(void *context, const char *name, const char **attributes)
{
	struct builder *builder = context;
	ck_xml *element = g_new(ck_xml, 1);

	*element = (ck_xml){
		.name = g_strdup(name),
		.text = g_string_new(NULL),
		.children = g_ptr_array_new_with_free_func(free_child),
		.parent = builder->open,
	};
	if (builder->open)
		g_ptr_array_add(builder->open->children, element);
	else
		builder->root = element;
	builder->open = element;
	if (++builder->elements > MOST_ELEMENTS || ++builder->depth > MOST_DEPTH)
		XML_StopParser(builder->parser, false);
}

static void close_element(void *context, const char *name)
{
	struct builder *builder = context;

	builder->open = builder->open->parent;
	builder->depth--;
}

static void add_text(void *context, const char *text, int size)
{
	g_string_append_len(((struct builder *)context)->open->text, text, size);
}

static void refuse_doctype(void *context, const char *name, const char *system, const char *public,
			   int internal)
{
	XML_StopParser(((struct builder *)context)->parser, false);
}

ck_xml *ck_xml_parse(GBytes *bytes, const char *root)
{
	struct builder builder = {.parser = XML_ParserCreate(NULL)};
	size_t size;
	const char *data = g_bytes_get_data(bytes, &size);

	if (!builder.parser)
		return NULL;
	XML_SetUserData(builder.parser, &builder);
	XML_SetElementHandler(builder.parser, open_element, close_element);
	XML_SetCharacterDataHandler(builder.parser, add_text);
	XML_SetStartDoctypeDeclHandler(builder.parser, refuse_doctype);

	bool whole = size <= INT_MAX &&
		     XML_Parse(builder.parser, data, (int)size, true) == XML_STATUS_OK;
	g_autoptr(ck_xml) tree = builder.root;
	XML_ParserFree(builder.parser);
	return whole && tree && g_str_equal(tree->name, root) ? g_steal_pointer(&tree) : NULL;
}

const ck_xml *ck_xml_child(const ck_xml *element, const char *name)
{
	for (unsigned i = 0; element && i < element->children->len; i++) {
		const ck_xml *child = element->children->pdata[i];

		if (g_str_equal(child->name, name))
			return child;
	}
	return NULL;
}

const char *ck_xml_text(const ck_xml *element, const char *name)
{
	const ck_xml *child = ck_xml_child(element, name);

	return child ? child->text->str : "";
}
