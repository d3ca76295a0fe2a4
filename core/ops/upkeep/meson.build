core_sources += files(
  'compact.c',
  'execute.c',
  'inspect.c',
  'marks.c',
  'plan.c',
  'rewrite.c',
  'space.c',
  'survey.c',
  'tidy.c',
  'trace.c',
  'verify.c',
)
