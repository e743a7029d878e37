package faults

// ServerError is a fault of one server of a Sentinel group or a Cluster. Such a master is named
// after its first address, which may be that of a healthy Sentinel or node.
type ServerError struct {
	Addr string
	Err  error
}

func (e *ServerError) Error() string { return "server " + e.Addr + ": " + e.Err.Error() }
func (e *ServerError) Unwrap() error { return e.Err }

// OfServer returns err as the fault of the server at addr. With no address or no fault, it returns err as it is.
func OfServer(addr string, err error) error {
	if addr == "" || CauseOf(err) == "" {
		return err
	}
	return &ServerError{addr, err}
}
