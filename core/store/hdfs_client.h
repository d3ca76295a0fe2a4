/* WebHDFS operations: finds the active NameNode, authenticates and follows it to a DataNode. */
#pragma once
#include "core/store/http.h"
#include "core/store/url.h"

typedef struct ck_hdfs_client ck_hdfs_client;

struct ck_hdfs_request {
	const char *method;
	const char *path;  /* absolute */
	const char *query; /* escaped, and starting with "op=" */
	GBytes *body;	   /* for the DataNode, or NULL */
	size_t limit;	   /* as in ck_http_request */
};

/* Sends no request. */
ck_hdfs_client *ck_hdfs_client_new(const ck_url *url, const struct ck_store_options *options,
				   GError **error);
void ck_hdfs_client_free(ck_hdfs_client *client);

/*
 * True for a reply of any status. Thread-safe. When a NameNode falls silent the next one gets the
 * request, so it may be applied twice.
 */
bool ck_hdfs_client_send(ck_hdfs_client *client, const struct ck_hdfs_request *request,
			 ck_http_reply *reply, GError **error);
