use model::database::Password;
use stokehold_store::sql::{Connection, Dialect, Insert};
use stokehold_store::{Error, Location, Schema, accounts, values};
use test_server::Server;

use crate::daemon;

const FIRST: &str = "
    -- A comment; with a semicolon.
    CREATE TABLE things (\"user\" VARCHAR(20) PRIMARY KEY, count BIGINT, share REAL, note TEXT, bytes BLOB);
    CREATE TABLE tally (id INTEGER PRIMARY KEY, count BIGINT NOT NULL);";
const SECOND: &str = "
    INSERT INTO tally VALUES (100, 1);
    ALTER TABLE tally ADD COLUMN more BIGINT;
    CREATE TABLE obstacle (id BIGINT PRIMARY KEY);
    UPDATE tally SET count = count + 1 WHERE id = 100";
pub static OLD: Schema = Schema { name: "test", migrations: &[FIRST] };
pub static NEW: Schema = Schema { name: "test", migrations: &[FIRST, SECOND] };

async fn open(schema: &'static Schema, location: &Location) -> Result<Connection, Error> {
    let (_folder, database) = daemon(schema, location);
    database.open(&database.lead("test").await).await
}

pub async fn values_come_back_as_they_were_written(location: &Location) {
    let mut connection = open(&OLD, location).await.unwrap();
    let things = Insert::replacing("things", "user", "count share note bytes");
    let nothing = values!["A", None::<i64>, None::<f64>, None::<&str>, None::<&[u8]>];
    let full = values!["a", i64::MIN, 0.5, "é'?\\🙂", vec![0_u8, 255, 39]];
    let empty = values!["a ", 0, 0.0, "", Vec::new()];
    let large = values!["a", 1, 1.0, "", vec![7_u8; 6 << 20]];
    things.run(&mut connection, &[&nothing[..], &large, &large, &large, &empty, &full].concat()).await.unwrap();
    for (sql, values) in [("1 = 1", &[][..]), ("1 = ?", &values![1])] {
        let rows = connection.rows(&format!("SELECT * FROM things WHERE {sql} ORDER BY 1"), values).await.unwrap();
        assert_eq!(rows[0].get::<Option<&str>>(3).unwrap(), None);
        assert_eq!((&rows[1].0[..], &rows[2].0[..]), (&full[..], &empty[..]));
    }
    let rows: Vec<_> = (0..90_i64).flat_map(|row| values![row % 3, -10_i64.pow(15)]).collect();
    Insert::adding("tally", "id", "count").run(&mut connection, &rows).await.unwrap();
    let quotient = connection.dialect().quotient("SUM(id + 4)", "2");
    let sql = format!("SELECT SUM(count), AVG(id * id) + 0.25, {quotient}, COUNT(*) FROM tally WHERE id < ?");
    let row = connection.row(&sql, &values![2]).await.unwrap().unwrap();
    assert_eq!(row.0, values![-60 * 10_i64.pow(15), 0.75, 4, 2]);
}

pub async fn an_unfinished_transaction_leaves_nothing(location: &Location) {
    let mut connection = open(&OLD, location).await.unwrap();
    connection.begin().await.unwrap().execute("DELETE FROM things", &[]).await.unwrap();
    let mut transaction = connection.begin().await.unwrap();
    transaction.execute("DELETE FROM things", &[]).await.unwrap();
    assert!(transaction.execute("INSERT INTO tally VALUES (1, 1)", &[]).await.is_err());
    assert!(transaction.commit().await.is_err());
    let delete = ("DELETE FROM things WHERE 1 = ?", values![1]);
    let clash = "INSERT INTO tally VALUES (1, 1)";
    assert!(connection.execute_together(&[(delete.0, &delete.1), (clash, &[])]).await.is_err());
    assert_eq!(connection.integer("SELECT COUNT(*) FROM things", &[]).await.unwrap(), Some(3));
}

pub async fn a_migration_that_was_cut_short_is_finished(location: &Location) {
    let mut plain = Connection::new(location.clone());
    plain.execute("CREATE TABLE obstacle (id BIGINT PRIMARY KEY)", &[]).await.unwrap();
    for _ in 0..2 {
        assert!(open(&NEW, location).await.unwrap_err().to_string().contains("obstacle"));
    }
    // For MariaDB and MySQL, this is what a crash just after the table was made leaves.
    let is_mariadb = plain.dialect() == Dialect::MariaDb;
    let sql = if is_mariadb { "UPDATE migrating SET doubtful = 1 WHERE format = 2" } else { "DROP TABLE obstacle" };
    plain.execute(sql, &[]).await.unwrap();
    let mut connection = open(&NEW, location).await.unwrap();
    assert_eq!(connection.integer("SELECT count FROM tally WHERE id = 100", &[]).await.unwrap(), Some(2));
    drop(connection);
    assert!(matches!(open(&OLD, location).await, Err(Error::TooNew { found: 2, known: 1, .. })));
    if plain.dialect() != Dialect::Sqlite {
        open(&accounts::SCHEMA, location).await.unwrap();
    }
}

pub async fn a_wrong_password_is_named_and_not_shown(server: &Server) {
    let mut settings = server.database("stokehold");
    settings.password = Some(Password("hunter2".into()));
    settings.password_file = None;
    let location = Location::new(&settings, server.folder());
    let error = Connection::new(location.clone()).row("SELECT 1", &[]).await.unwrap_err();
    let shown = format!("{error} {error:?} {location:?}");
    assert!(error.to_string().contains("password") && !shown.contains("hunter2"), "{shown}");
}

pub async fn a_server_without_tls_is_refused_if_that_is_required(server: &Server) {
    let mut settings = server.database("stokehold");
    settings.url = Some(format!("{}&ssl-mode=require", server.url("stokehold")).parse().unwrap());
    let error = Connection::new(Location::new(&settings, server.folder())).row("SELECT 1", &[]).await.unwrap_err();
    assert!(error.to_string().contains("TLS"), "{error}");
}
