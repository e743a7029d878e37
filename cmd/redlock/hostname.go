package main

import (
	"errors"
	"net/netip"
	"regexp"
)

// hostName is the value of --sni.
type hostName struct {
	name  string
	given bool
}

// Set leaves the checking to check, because the error of a flag repeats its value, and that may be a URL with a password.
func (h *hostName) Set(text string) error {
	*h = hostName{name: text, given: true}
	return nil
}

func (h *hostName) String() string { return h.name }

func (*hostName) Type() string { return "string" }

// dnsName also matches a wildcard, since that is how a certificate, and so an error, shows its name.
var dnsName = regexp.MustCompile(`^[\w*][\w.-]*$`)

func (h *hostName) check() error {
	if _, notIP := netip.ParseAddr(h.name); !h.given || notIP == nil || dnsName.MatchString(h.name) {
		return nil
	}
	return errors.New("--sni must be one host name in ASCII, or an IP address, with no scheme or port; so must " + sniVar)
}
