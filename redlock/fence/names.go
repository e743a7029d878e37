package fence

import (
	"fmt"
	"hash/crc32"
	"strings"
	"unicode"

	"github.com/quorate/quorate/redlock"
)

// nameRules are how one database reads a name.
type nameRules struct {
	quote      string
	longest    int
	unit       string // of longest
	length     func(name string) int
	sameColumn func(a, b string) bool
}

// names are those of one table, quoted.
type names struct {
	schema    string // ends in a dot, unless it is empty
	table     string // starts with the schema
	key, mark string
	trigger   string

	// These two are not quoted, and are for looking the table up in the catalog.
	bareSchema, bareTable string
}

// parse checks and quotes the arguments of a table's constructor.
func (r nameRules) parse(table, keyColumn, markColumn string) (names, error) {
	parts := append([]string{keyColumn, markColumn}, strings.SplitN(table, ".", 2)...)
	for i := range parts {
		parts[i] = strings.TrimSpace(parts[i])
		if err := r.check(parts[i]); err != nil {
			return names{}, err
		}
	}
	key, mark, bareTable := parts[0], parts[1], parts[len(parts)-1]
	if r.sameColumn(key, mark) {
		return names{}, fmt.Errorf("fence: %w: the column %q cannot be both the key and the mark", redlock.ErrConfig, key)
	}
	n := names{key: r.quoted(key), mark: r.quoted(mark), trigger: r.quoted(triggerName(bareTable, mark)), bareTable: bareTable}
	if strings.Contains(table, ".") {
		n.bareSchema = parts[2]
		n.schema = r.quoted(n.bareSchema) + "."
	}
	n.table = n.schema + r.quoted(bareTable)
	return n, nil
}

func (r nameRules) check(name string) error {
	badCharacter := strings.ContainsAny(name, r.quote+".") || strings.ContainsFunc(name, unicode.IsControl)
	if name == "" || r.length(name) > r.longest || badCharacter {
		return fmt.Errorf("fence: %w: the SQL name %.80q must have 1 to %d %s, and no quote (%s), dot or control character",
			redlock.ErrConfig, name, r.longest, r.unit, r.quote)
	}
	return nil
}

func (r nameRules) quoted(name string) string { return r.quote + name + r.quote }

// triggerName has at most 63 bytes. Its checksum tells apart tables that start alike.
func triggerName(table, mark string) string {
	return fmt.Sprintf("fence_%.12s_%08x", table, crc32.ChecksumIEEE([]byte(table+"."+mark)))
}

// expand puts the names into a statement. It makes one pass, so a name that looks
// like one of the slots stays as it is.
func (n names) expand(statement string) string {
	slots := strings.NewReplacer("{schema}", n.schema, "{table}", n.table, "{key}", n.key, "{mark}", n.mark, "{trigger}", n.trigger)
	return slots.Replace(statement)
}
