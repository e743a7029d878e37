package master

// RunID returns the run id of a shard's server while it is answering, or else "".
func (m *Master) RunID(shard int) string {
	l, err := m.topology.lane(shard)
	if err != nil {
		return ""
	}
	if id := l.Identity(); id != nil {
		return id.RunID
	}
	return ""
}
