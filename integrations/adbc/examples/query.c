/* Runs SQL through the driver, with no driver manager, and counts the result's columns and rows. */

#include <arrow-adbc/adbc.h>
#include <stdio.h>
#include <stdlib.h>

AdbcStatusCode AdbcDriverSiglaInit(int version, void *driver, struct AdbcError *error);

static struct AdbcError error;

static void fail(const char *message) {
  fprintf(stderr, "%s\n", message);
  exit(1);
}

static void check(AdbcStatusCode status) {
  if (status != ADBC_STATUS_OK) fail(error.message);
}

int main(int argc, char **argv) {
  if (argc != 2) fail("usage: query SQL");

  struct AdbcDriver driver = {0};
  struct AdbcDatabase database = {0};
  struct AdbcConnection connection = {0};
  struct AdbcStatement statement = {0};
  check(AdbcDriverSiglaInit(ADBC_VERSION_1_1_0, &driver, &error));
  check(driver.DatabaseNew(&database, &error));
  check(driver.DatabaseSetOption(&database, "sigla.file_access", "true", &error));
  check(driver.DatabaseInit(&database, &error));
  check(driver.ConnectionNew(&connection, &error));
  check(driver.ConnectionInit(&connection, &database, &error));
  check(driver.StatementNew(&connection, &statement, &error));

  struct ArrowArrayStream stream;
  check(driver.StatementSetSqlQuery(&statement, argv[1], &error));
  check(driver.StatementExecuteQuery(&statement, &stream, NULL, &error));

  struct ArrowSchema schema;
  if (stream.get_schema(&stream, &schema)) fail(stream.get_last_error(&stream));
  long long columns = schema.n_children, rows = 0;
  schema.release(&schema);
  for (;;) {
    struct ArrowArray batch;
    if (stream.get_next(&stream, &batch)) fail(stream.get_last_error(&stream));
    if (!batch.release) break;
    rows += batch.length;
    batch.release(&batch);
  }
  stream.release(&stream);
  printf("%lld columns, %lld rows\n", columns, rows);

  check(driver.StatementRelease(&statement, &error));
  check(driver.ConnectionRelease(&connection, &error));
  check(driver.DatabaseRelease(&database, &error));
  return 0;
}
