// Uses the server at the address in its argument as a Go application would.
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"math"
	"os"
	"reflect"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
)

type row struct {
	id    int64
	big   uint64
	price string
	ratio float64
	ok    bool
	at    time.Time
	note  sql.NullString
	data  []byte
}

func must[T any](value T, err error) T {
	expect(err, nil)
	return value
}

func expect(got, want any) {
	if !reflect.DeepEqual(got, want) {
		log.Panicf("got %v, want %v", got, want)
	}
}

func main() {
	db := must(sql.Open("mysql", os.Args[1]))
	must(db.Exec(`CREATE TABLE t (id BIGINT AUTO_INCREMENT PRIMARY KEY, big BIGINT UNSIGNED, price DECIMAL(8,2),
		ratio DOUBLE, ok BOOLEAN, at DATETIME(6), note TEXT, data MEDIUMBLOB)`))
	at := time.Date(2024, 2, 29, 1, 2, 3, 4000, time.UTC)
	want := row{1, math.MaxUint64, "-1.50", 0.1, true, at, sql.NullString{}, []byte(strings.Repeat("\x00\xff'", 50_000))}
	const insert = "INSERT INTO t VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
	inserted := must(db.Exec(insert, nil, want.big, want.price, want.ratio, want.ok, want.at, want.note, want.data))
	expect(must(inserted.LastInsertId()), want.id)

	var got row
	found := db.QueryRow("SELECT * FROM t WHERE id = ? AND at > ? LIMIT ?", 1, at.Add(-time.Hour), 5)
	expect(found.Scan(&got.id, &got.big, &got.price, &got.ratio, &got.ok, &got.at, &got.note, &got.data), nil)
	expect(got, want)

	var refusal *mysql.MySQLError
	_, err := db.Exec("INSERT INTO t (id) VALUES (?)", 1)
	expect(errors.As(err, &refusal) && refusal.Number == 1062, true)

	transaction := must(db.BeginTx(context.Background(), &sql.TxOptions{Isolation: sql.LevelRepeatableRead}))
	expect(must(must(transaction.Exec("DELETE FROM t WHERE price < ?", 0)).RowsAffected()), int64(1))
	expect(transaction.Rollback(), nil)
	var count int
	expect(db.QueryRow("SELECT COUNT(*) FROM t").Scan(&count), nil)
	expect(count, 1)
	fmt.Println("ok")
}
