#include "core/store/hdfs_client.h"

#include "core/store/hdfs_reply.h"
#include "core/store/text.h"
#include "core/util/scope.h"

#include <stdatomic.h>

#define TOKEN_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_="

struct ck_hdfs_client {
	ck_http *http;
	GPtrArray *headers;
	GPtrArray *namenodes; /* the URL of each one's root directory */
	atomic_uint active;   /* the one to ask first */
	atomic_bool answered; /* so the URL is right */
	char *user, *token_file;
	pthread_mutex_t logging_in; /* held while Kerberos buys a token; taken before `lock` */
	pthread_mutex_t lock;
	char *token; /* lock; a delegation token, or NULL */
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_hdfs_client, ck_hdfs_client_free)

static bool add_namenode(ck_hdfs_client *client, const char *authority, bool secure, GError **error)
{
	g_autofree char *url = g_strconcat(secure ? "https://" : "http://", authority, NULL);
	g_autofree char *scheme = NULL, *host = NULL;
	int port;

	if (!g_uri_split_network(url, G_URI_FLAGS_NONE, &scheme, &host, &port, NULL) || !*host)
		return ck_fail(error, EINVAL, "each NameNode must have the form HOST or HOST:PORT");
	if (port < 0)
		port = secure ? 9871 : 9870;
	g_ptr_array_add(client->namenodes, g_uri_join(G_URI_FLAGS_NONE, scheme, NULL, host, port,
						      "/webhdfs/v1", NULL, NULL));
	return true;
}

static char *read_token(const char *path, GError **error)
{
	g_autoptr(GError) failure = NULL;
	g_autofree char *token = ck_text_read(path, &failure);

	if (token && *token && !token[strspn(token, TOKEN_CHARACTERS)])
		return g_steal_pointer(&token);
	if (ck_error_is(failure, EINVAL) || !failure)
		ck_fail(error, EACCES,
			"%s must hold only a delegation token: the urlString that "
			"GETDELEGATIONTOKEN answers",
			path);
	else
		ck_fail(error, EACCES, "%s", failure->message);
	return NULL;
}

ck_hdfs_client *ck_hdfs_client_new(const ck_url *url, const struct ck_store_options *options,
				   GError **error)
{
	g_autoptr(ck_hdfs_client) client = g_new(ck_hdfs_client, 1);
	g_auto(GStrv) authorities = g_strsplit(url->authority, ",", -1);
	const char *file = options->hdfs_token_file;

	*client = (ck_hdfs_client){
		.http = ck_http_new(options),
		.headers = g_ptr_array_new_with_free_func(g_free),
		.namenodes = g_ptr_array_new_with_free_func(g_free),
		.user = options->hdfs_user ? g_strdup(options->hdfs_user)
					   : ck_text_variable("HADOOP_USER_NAME"),
		.token_file = file ? g_canonicalize_filename(file, NULL) : NULL,
		.logging_in = PTHREAD_MUTEX_INITIALIZER,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	if (!client->user)
		client->user = g_strdup(g_get_user_name());
	ck_http_add_header(client->headers, "content-type", "application/octet-stream");
	ck_http_add_header(client->headers, "x-xsrf-header", "ckptfs");
	for (char **authority = authorities; *authority; authority++)
		if (!add_namenode(client, *authority, url->scheme == CK_SCHEME_SWEBHDFS, error))
			return NULL;
	if (file && !(client->token = read_token(client->token_file, error)))
		return NULL;
	return g_steal_pointer(&client);
}

void ck_hdfs_client_free(ck_hdfs_client *client)
{
	ck_http_free(client->http);
	g_ptr_array_unref(client->headers);
	g_ptr_array_unref(client->namenodes);
	g_free(client->user);
	g_free(client->token_file);
	g_free(client->token);
	g_free(client);
}

static char *copy_token(ck_hdfs_client *client)
{
	CK_LOCK(&client->lock);
	return g_strdup(client->token);
}

/*
 * Kerberos is used once, to get a token. A NameNode would otherwise make, log and keep a new token
 * for each redirect.
 */
static char *buy_token(ck_hdfs_client *client, const char *namenode, ck_http_reply *reply,
		       GError **error)
{
	g_autofree char *url = g_strconcat(namenode, "/?op=GETDELEGATIONTOKEN", NULL);
	struct ck_http_request request = {
		.method = "GET", .url = url, .headers = client->headers, .negotiate = true};

	if (!ck_http_send(client->http, &request, reply, error))
		return NULL;

	g_autoptr(json_t) json = ck_text_parse_json(reply->body);
	const json_t *token = json_object_get(json, "Token");
	const char *text = ck_text_member(token, "urlString");
	if (json_is_null(token))
		ck_fail(error, EACCES,
			"the cluster asks for Kerberos, but issues no delegation tokens");
	else if (!text)
		ck_hdfs_fail(reply, error);
	return g_strdup(text);
}

static bool replace_token(ck_hdfs_client *client, const char *namenode, const char *refused,
			  ck_http_reply *reply, GError **error)
{
	CK_LOCK(&client->logging_in);

	g_autofree char *current = copy_token(client);
	if (g_strcmp0(current, refused) != 0)
		return true;

	char *token = client->token_file ? read_token(client->token_file, error)
					 : buy_token(client, namenode, reply, error);
	if (!token)
		return false;

	CK_LOCK(&client->lock);
	g_free(client->token);
	client->token = token;
	return true;
}

static bool needs_token(const ck_http_reply *reply)
{
	if (ck_hdfs_is_exception(reply, "StandbyException"))
		return false;
	return (reply->status == 401 &&
		g_str_has_prefix(ck_http_header(reply, "www-authenticate"), "Negotiate")) ||
	       ck_hdfs_is_exception(reply, "InvalidToken");
}

static bool ask_with(ck_hdfs_client *client, const char *namenode, const char *token,
		     const struct ck_hdfs_request *request, ck_http_reply *reply, GError **error)
{
	g_autoptr(GString) url = g_string_new(namenode);

	g_string_append_uri_escaped(url, request->path, "/", false);
	g_string_append_printf(url, "?%s", request->query);
	ck_http_add_parameter(url, token ? "delegation" : "user.name",
			      token ? token : client->user);

	struct ck_http_request sending = {
		.method = request->method,
		.url = url->str,
		.headers = client->headers,
		.limit = request->limit,
	};
	return ck_http_send(client->http, &sending, reply, error);
}

static bool ask(ck_hdfs_client *client, const char *namenode, const struct ck_hdfs_request *request,
		ck_http_reply *reply, GError **error)
{
	g_autofree char *token = copy_token(client);

	if (!ask_with(client, namenode, token, request, reply, error))
		return false;
	if (!needs_token(reply))
		return true;
	if (!replace_token(client, namenode, token, reply, error))
		return false;

	g_autofree char *fresh = copy_token(client);
	return ask_with(client, namenode, fresh, request, reply, error);
}

static bool follow(ck_hdfs_client *client, const struct ck_hdfs_request *request,
		   ck_http_reply *reply, GError **error)
{
	g_autofree char *location = g_strdup(ck_http_header(reply, "location"));
	struct ck_http_request sending = {
		.method = request->method,
		.url = location,
		.headers = client->headers,
		.body = request->body,
		.limit = request->limit,
	};

	if (g_str_has_prefix(client->namenodes->pdata[0], "https:") &&
	    !g_str_has_prefix(location, "https:"))
		return ck_fail(error, EACCES, "the NameNode redirects to a DataNode without TLS");
	return ck_http_send(client->http, &sending, reply, error) ||
	       ck_fail_within(error, "DataNode: ");
}

static bool is_inactive(const ck_http_reply *reply)
{
	return reply->status == 502 || reply->status == 503 ||
	       ck_hdfs_is_exception(reply, "StandbyException");
}

/* A wrong port says this, but so does a NameNode's web server while it starts or stops. */
static bool is_unserved(const ck_http_reply *reply)
{
	return reply->status == 404 && !strstr(ck_http_header(reply, "content-type"), "json");
}

/* A standby can have other complaints too, such as knowing no DataNode yet. */
static bool is_troubled(const ck_http_reply *reply)
{
	g_autoptr(GError) failure = NULL;

	return reply->status >= 400 && !ck_hdfs_fail(reply, &failure) &&
	       ck_error_is(failure, EAGAIN);
}

/*
 * Nothing points to the active NameNode, so each is asked in turn. A standby redirects a write as
 * if it were active, and only the DataNode's reply then gives it away.
 */
bool ck_hdfs_client_send(ck_hdfs_client *client, const struct ck_hdfs_request *request,
			 ck_http_reply *reply, GError **error)
{
	unsigned count = client->namenodes->len, first = client->active, unserved = 0;
	g_autoptr(GString) reasons = g_string_new(NULL);

	for (unsigned tried = 0; tried < count; tried++) {
		unsigned index = (first + tried) % count;
		g_autoptr(GError) failure = NULL;

		if (ask(client, client->namenodes->pdata[index], request, reply, &failure)) {
			if (reply->status == 307 && !follow(client, request, reply, error))
				return false;
			if (is_unserved(reply)) {
				if (++unserved == count && !client->answered)
					return true;
				ck_fail(&failure, EAGAIN, "WebHDFS is not being served (HTTP 404)");
			} else if (is_inactive(reply)) {
				ck_hdfs_fail(reply, &failure);
			} else {
				client->active = is_troubled(reply) ? index + 1 : index;
				client->answered = true;
				return true;
			}
		}
		if (!ck_error_is(failure, EAGAIN))
			return ck_fail_with(error, failure);
		g_string_append_printf(reasons, "%s%s", tried ? "; " : "", failure->message);
	}
	return ck_fail(error, EAGAIN, "%s", reasons->str);
}
