package cache

// LockName lets tests take a key's lock away.
var LockName = lockName

// Misses lets tests wait until readers are waiting.
func (c *Cache) Misses() int64 { return c.misses.Load() }
