package master

import (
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

// Layout says where things are stored. All clients of a deployment must agree
// on it, and on every function in this file.
type Layout struct {
	Prefix  string
	Cluster bool
}

// Shards returns the number of ledgers per master: one per slot in a Cluster.
func (l Layout) Shards() int {
	if l.Cluster {
		return Slots
	}
	return 1
}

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

func (l Layout) wakeChannel(client string) string { return l.Prefix + Namespace + "wake:" + client }

// appendBucket appends the field of the token mark that covers a key.
func (l Layout) appendBucket(b []byte, key string) []byte {
	bucket := uint32(2166136261) // FNV-1a, inline because hash/fnv would copy the key
	for i := range len(key) {
		bucket = (bucket ^ uint32(key[i])) * 16777619
	}
	bucket ^= bucket >> 16
	if bucket %= databaseBuckets; l.Cluster {
		bucket %= slotBuckets
	}
	const hex = "0123456789abcdef"
	return append(append(b, Namespace...), hex[bucket>>8], hex[bucket>>4&15], hex[bucket&15])
}

// slotOf is Redis Cluster's key hash: CRC-16/XMODEM of the hash tag, or the key.
func slotOf(key string) int {
	if _, rest, open := strings.Cut(key, "{"); open {
		if tag, _, closed := strings.Cut(rest, "}"); closed && tag != "" {
			key = tag
		}
	}
	var crc uint16
	for i := range len(key) {
		x := crc>>8 ^ uint16(key[i])
		x ^= x >> 4
		crc = crc<<8 ^ x<<12 ^ x<<5 ^ x
	}
	return int(crc) % Slots
}

// slotTags holds the smallest integer that hashes to each slot.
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
