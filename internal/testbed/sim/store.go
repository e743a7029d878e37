package sim

import (
	"cmp"
	"hash/crc32"
	"maps"
	"slices"
	"strconv"
	"time"
)

// store is a server's keys. It has the commands and options that the Lua uses.
type store struct {
	plains map[string]plain
	hashes map[string]map[string]string
}

// plain is a string key.
type plain struct {
	value   string
	expires int64 // in Unix milliseconds; 0 for never
}

func newStore() *store {
	return &store{plains: map[string]plain{}, hashes: map[string]map[string]string{}}
}

func (s *store) clone() *store {
	cloned := &store{plains: maps.Clone(s.plains), hashes: map[string]map[string]string{}}
	for key, fields := range s.hashes {
		cloned.hashes[key] = maps.Clone(fields)
	}
	return cloned
}

func (s *store) execute(cmd command, now time.Time) (result reply, known bool) {
	if len(cmd) == 1 && cmd.name() == "FLUSHALL" {
		*s = *newStore()
		return status("OK"), true
	}
	if len(cmd) < 2 {
		return nil, false
	}
	key, args := cmd[1], cmd[2:]
	switch cmd.name() {
	case "GET":
		return s.get(key, now), true
	case "MGET":
		return each(cmd[1:], func(key string) reply { return s.get(key, now) }), true
	case "SET":
		return s.set(key, args[0], args[1:], now)
	case "DEL":
		return s.delete(cmd[1:], now), true
	case "PEXPIRE":
		return s.expire(key, number(args[0]), now), len(args) == 1
	case "PTTL":
		return s.timeLeft(key, now), true
	case "HGET":
		return s.getField(key, args[0]), true
	case "HMGET":
		return each(args, func(field string) reply { return s.getField(key, field) }), true
	case "HGETALL":
		return s.scan(key, 0, len(s.hashes[key]))[1], true
	case "HSET":
		return s.setFields(key, args), true
	case "HDEL":
		return s.deleteFields(key, args), true
	case "HSCAN":
		return s.scan(key, number(args[0]), number(args[2])), args[1] == "COUNT"
	}
	return nil, false
}

func each(names []string, get func(string) reply) []reply {
	values := make([]reply, len(names))
	for i, name := range names {
		values[i] = get(name)
	}
	return values
}

// plain returns a copy of a string key, or nil if it is absent or has expired.
func (s *store) plain(key string, now time.Time) *plain {
	found, exists := s.plains[key]
	if !exists || found.expires != 0 && now.UnixMilli() > found.expires {
		delete(s.plains, key)
		return nil
	}
	return &found
}

func (s *store) get(key string, now time.Time) reply {
	if found := s.plain(key, now); found != nil {
		return found.value
	}
	return nil
}

func (s *store) set(key, value string, options []string, now time.Time) (result reply, known bool) {
	exists, stored := s.plain(key, now) != nil || len(s.hashes[key]) > 0, plain{value: value}
	allowed := true
	for i := 0; i < len(options); i++ {
		switch options[i] {
		case "NX":
			allowed = !exists
		case "XX":
			allowed = exists
		case "PX":
			i++
			if number(options[i]) <= 0 {
				return failure("ERR invalid expire time in 'set' command"), true
			}
			stored.expires = now.UnixMilli() + int64(number(options[i]))
		default:
			return nil, false
		}
	}
	if !allowed {
		return nil, true
	}
	s.plains[key] = stored
	return status("OK"), true
}

func (s *store) delete(keys []string, now time.Time) (deleted int64) {
	for _, key := range keys {
		if s.plain(key, now) != nil || s.hashes[key] != nil {
			deleted++
		}
		delete(s.plains, key)
		delete(s.hashes, key)
	}
	return deleted
}

func (s *store) expire(key string, millis int, now time.Time) int64 {
	found := s.plain(key, now)
	switch {
	case found == nil:
		return 0
	case millis <= 0:
		delete(s.plains, key)
	default:
		s.plains[key] = plain{value: found.value, expires: now.UnixMilli() + int64(millis)}
	}
	return 1
}

func (s *store) timeLeft(key string, now time.Time) int64 {
	const lasting, absent = -1, -2
	found := s.plain(key, now)
	switch {
	case found == nil && s.hashes[key] == nil:
		return absent
	case found == nil || found.expires == 0:
		return lasting
	default:
		return found.expires - now.UnixMilli()
	}
}

func (s *store) getField(key, field string) reply {
	if value, exists := s.hashes[key][field]; exists {
		return value
	}
	return nil
}

func (s *store) setFields(key string, pairs []string) (added int64) {
	if s.hashes[key] == nil {
		s.hashes[key] = map[string]string{}
	}
	fields := s.hashes[key]
	before := len(fields)
	for pair := range slices.Chunk(pairs, 2) {
		fields[pair[0]] = pair[1]
	}
	return int64(len(fields) - before)
}

func (s *store) deleteFields(key string, names []string) (deleted int64) {
	fields := s.hashes[key]
	before := len(fields)
	for _, name := range names {
		delete(fields, name)
	}
	if len(fields) == 0 {
		delete(s.hashes, key)
	}
	return int64(before - len(fields))
}

// scan goes through the fields in the order of their checksums, so that a cursor
// keeps its place while fields come and go. A small hash is one page, as in Redis.
func (s *store) scan(key string, cursor, count int) []reply {
	fields := s.hashes[key]
	if len(fields) <= count {
		cursor = 0
	}
	type entry struct {
		place int
		name  string
	}
	var entries []entry
	for name := range fields {
		if place := int(crc32.ChecksumIEEE([]byte(name)) >> 1); place >= cursor {
			entries = append(entries, entry{place, name})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Or(a.place-b.place, cmp.Compare(a.name, b.name)) })
	next := 0
	if len(entries) > count {
		next, entries = entries[count].place, entries[:count]
	}
	page := []reply{}
	for _, entry := range entries {
		page = append(page, entry.name, fields[entry.name])
	}
	return []reply{strconv.Itoa(next), page}
}
