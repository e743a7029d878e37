package ledger

import (
	"errors"
	"strconv"
	"strings"
	"sync"
)

// Namespace is part of every key, field and channel of Quorate's own. No lock's
// key may contain it.
const Namespace = "quorate:v1:"

// Slots is the number of hash slots in a Redis Cluster.
const Slots = 16384

// Token marks sit in a fixed number of buckets per ledger, so that the ledger
// does not grow with the names it has seen. A Cluster has a ledger per slot.
const (
	databaseBuckets = 4096
	slotBuckets     = 8
)

// Layout says where things are stored. All clients of a deployment, of whatever version, must agree on
// it and on every function in this file. One that looked in another field would miss the others' votes
// or tokens.
type Layout struct {
	Prefix  string
	Cluster bool
}

// Check refuses a prefix that would put a key and its ledger into different slots.
func (l Layout) Check() error {
	if _, tagged := hashTag(l.Prefix); l.Cluster && !tagged && strings.Contains(l.Prefix, "{") {
		return errors.New("in a Redis Cluster, a { in the prefix must begin a whole hash tag, such as {app}")
	}
	return nil
}

// Shards returns the shards that have a ledger: in a Cluster, each slot that a key
// with the prefix can be in. The caller must not change them.
func (l Layout) Shards() []int {
	if !l.Cluster {
		return []int{0}
	}
	if _, tagged := hashTag(l.Prefix); tagged {
		return []int{slotOf(l.Prefix)}
	}
	return allSlots()
}

var allSlots = sync.OnceValue(func() []int {
	slots := make([]int, Slots)
	for i := range slots {
		slots[i] = i
	}
	return slots
})

// Shard returns the number of the ledger that has the votes on a key.
func (l Layout) Shard(key string) int {
	if !l.Cluster {
		return 0
	}
	return slotOf(key)
}

// Ledger returns the key of a shard's ledger.
func (l Layout) Ledger(shard int) string {
	tag := 0
	if l.Cluster {
		tag = int(slotTags()[shard])
	}
	return l.Prefix + Namespace + "{" + strconv.Itoa(tag) + "}"
}

// StandingFields returns the key of a shard's ledger, and the fields that say whether it
// can vote. Two ledgers of one server that agree in them give the same answer.
func (l Layout) StandingFields(shard int) (key string, fields []string) {
	return l.Ledger(shard), standingFields
}

var standingFields = []string{
	Namespace + "marker", Namespace + "quarantine", Namespace + "maxttl", Namespace + "ttlcap", Namespace + "masters", Namespace + "lists",
}

// WakeChannel returns the channel of a client's wake-ups.
func (l Layout) WakeChannel(client string) string { return l.Prefix + Namespace + "wake:" + client }

// WatchChannel returns the channel on which keys are announced. No client id is as short.
func (l Layout) WatchChannel() string { return l.WakeChannel("watchers") }

// MarkField returns the field of a ledger that has a key's token mark.
func (l Layout) MarkField(key string) string { return string(l.appendBucket(nil, key)) }

// appendBucket appends the name of the field that has a key's token mark. Keys that share a bucket
// share a mark, which is safe: it can only make a token higher than it had to be.
func (l Layout) appendBucket(b []byte, key string) []byte {
	bucket := uint32(2166136261) // FNV-1a, inline because hash/fnv would copy the key
	for i := range len(key) {
		bucket = (bucket ^ uint32(key[i])) * 16777619
	}
	bucket ^= bucket >> 16
	bucket %= databaseBuckets
	if l.Cluster {
		bucket %= slotBuckets
	}
	const hex = "0123456789abcdef"
	return append(append(b, Namespace...), hex[bucket>>8], hex[bucket>>4&15], hex[bucket&15])
}

// hashTag returns the part of a key that alone decides its slot, if it has one.
func hashTag(key string) (tag string, found bool) {
	_, rest, _ := strings.Cut(key, "{")
	tag, _, closed := strings.Cut(rest, "}")
	return tag, closed && tag != ""
}

// slotOf is Redis Cluster's key hash: CRC-16/XMODEM of the hash tag, or the key.
func slotOf(key string) int {
	if tag, found := hashTag(key); found {
		key = tag
	}
	var crc uint16
	for i := range len(key) {
		x := crc>>8 ^ uint16(key[i])
		x ^= x >> 4
		crc = crc<<8 ^ x<<12 ^ x<<5 ^ x
	}
	return int(crc) % Slots
}

// slotTags holds the smallest integer that hashes to each slot. As the hash tag in a ledger's key, it
// puts that ledger into the same slot as its names.
var slotTags = sync.OnceValue(func() *[Slots]int32 {
	var tags [Slots]int32
	var found [Slots]bool
	for n, missing := 0, Slots; missing > 0; n++ {
		if slot := slotOf(strconv.Itoa(n)); !found[slot] {
			tags[slot], found[slot] = int32(n), true
			missing--
		}
	}
	return &tags
})
