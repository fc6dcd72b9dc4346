import java.math.BigDecimal;
import java.sql.*;
import java.time.LocalDateTime;
import java.util.*;

/** Uses the server at the URL in its argument as a Java application or a BI tool would. */
class Check {
    public static void main(String[] arguments) throws SQLException {
        try (Connection connection = DriverManager.getConnection(arguments[0])) {
            Statement statement = connection.createStatement();
            statement.execute("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(9) NOT NULL,"
                    + " price DECIMAL(8,2), ok BOOLEAN, at DATETIME(6), data BLOB, KEY by_name (name))");
            statement.execute("CREATE TABLE u (t_id INT, FOREIGN KEY (t_id) REFERENCES t (id))");
            writeAndRead(connection);
            browse(connection.getMetaData());
        }
        System.out.println("ok");
    }

    static void writeAndRead(Connection connection) throws SQLException {
        LocalDateTime at = LocalDateTime.of(2024, 2, 29, 1, 2, 3, 4000);
        Object[] values = {"\u00e9'", new BigDecimal("-1.50"), true, at, new byte[] {0, -1}};
        connection.setAutoCommit(false);
        PreparedStatement insert = connection.prepareStatement(
                "INSERT INTO t (name, price, ok, at, data) VALUES (?, ?, ?, ?, ?)", Statement.RETURN_GENERATED_KEYS);
        for (int column = 0; column < values.length; column++) {
            insert.setObject(column + 1, values[column]);
        }
        insert.addBatch();
        insert.addBatch();
        insert.executeBatch();
        expect(column(insert.getGeneratedKeys(), "GENERATED_KEY"), List.of("1", "2"));
        Savepoint savepoint = connection.setSavepoint();
        expect(connection.createStatement().executeUpdate("DELETE FROM t"), 2);
        connection.rollback(savepoint);
        connection.commit();

        PreparedStatement select = connection.prepareStatement("SELECT * FROM t WHERE id > ?");
        select.setInt(1, 1);
        ResultSet found = select.executeQuery();
        expect(found.next(), true);
        for (int column = 0; column < values.length; column++) {
            expect(found.getObject(column + 2), values[column]);
        }
        expect(found.getMetaData().isAutoIncrement(1), true);
        expect(found.next(), false);
        expect(connection.getTransactionIsolation(), Connection.TRANSACTION_REPEATABLE_READ);
        expect(connection.isValid(0) && !connection.isReadOnly(), true);
    }

    static void browse(DatabaseMetaData catalog) throws SQLException {
        expect(column(catalog.getCatalogs(), "TABLE_CAT").contains("shop"), true);
        expect(column(catalog.getTables("shop", null, "%", new String[] {"TABLE"}), "TABLE_NAME"), List.of("t", "u"));
        expect(column(catalog.getColumns("shop", null, "t", "%"), "TYPE_NAME"),
                List.of("INT", "VARCHAR", "DECIMAL", "BIT", "DATETIME", "BLOB"));
        expect(column(catalog.getPrimaryKeys("shop", null, "t"), "COLUMN_NAME"), List.of("id"));
        expect(column(catalog.getIndexInfo("shop", null, "t", false, true), "INDEX_NAME"), List.of("PRIMARY", "by_name"));
        expect(column(catalog.getImportedKeys("shop", null, "u"), "PKTABLE_NAME"), List.of("t"));
        expect(column(catalog.getExportedKeys("shop", null, "t"), "FKTABLE_NAME"), List.of("u"));
        expect(column(catalog.getProcedures("shop", null, "%"), "PROCEDURE_NAME"), List.of());
        expect(catalog.getSQLKeywords() != null, true);
    }

    static List<String> column(ResultSet rows, String name) throws SQLException {
        List<String> values = new ArrayList<>();
        while (rows.next()) {
            values.add(rows.getString(name));
        }
        return values;
    }

    static void expect(Object got, Object want) {
        if (!Objects.deepEquals(got, want)) {
            throw new AssertionError("got " + got + ", want " + want);
        }
    }
}
