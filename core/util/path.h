/* Relative paths, of objects in a store or of entries in the tree. The top is "". */
#pragma once

char *ck_path_join(const char *directory, const char *name);
char *ck_path_parent(const char *path);
