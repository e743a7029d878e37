package server

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"strings"

	"github.com/quorate/quorate/internal/faults"
)

const (
	caAdvice         = "give the CA that signed it (WithTLS, or --cacert)"
	clientCertAdvice = "give a client certificate that is valid, and signed by a CA that the server trusts (WithTLS, or --cert and --key)"
	hostAdvice       = "use a host that the certificate names, or say which name to expect (ServerName in WithTLS, or --sni); " +
		"if Sentinels or Cluster nodes each have their own, add tls_verify_node_host=true to the URL"
)

// ExplainTLS gives its cause and mend to a failure of TLS that no retry mends. It leaves
// any other error alone.
func ExplainTLS(err error) error {
	if err == nil {
		return nil
	}
	if cause, ok := errors.AsType[x509.HostnameError](err); ok {
		return faults.Faultf(faults.CauseTLS, "its certificate is for another host (%v): %s", cause, hostAdvice)
	}
	if cause, ok := errors.AsType[x509.CertificateInvalidError](err); ok {
		return faults.Faultf(faults.CauseTLS, "its certificate is not valid (%v): replace it, or correct this machine's clock", cause)
	}
	if cause, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return faults.Faultf(faults.CauseTLS, "its certificate is not trusted (%v): %s", cause.Err, caAdvice)
	}
	// With no Conn, the handshake had begun well, and the fault is the link's.
	if cause, ok := errors.AsType[tls.RecordHeaderError](err); ok && cause.Conn != nil {
		return faults.Faultf(faults.CauseTLS, "it does not speak TLS at this port: use its tls-port, or a redis:// URL")
	}
	switch alert := alertOf(err); {
	case strings.Contains(alert, "certificate"):
		return faults.Faultf(faults.CauseTLS, "it refuses this client (%s): %s", alert, clientCertAdvice)
	case strings.Contains(alert, "handshake failure"), strings.Contains(alert, "protocol version"):
		return faults.Faultf(faults.CauseTLS, "it refuses the handshake (%s): allow TLS 1.2 or later on it, or %s", alert, clientCertAdvice)
	}
	return err
}

// alertOf returns the text of a server's TLS alert, or "". crypto/tls exports no type for one.
func alertOf(err error) string {
	if remote, ok := errors.AsType[*net.OpError](err); ok && remote.Op == "remote error" {
		return remote.Err.Error()
	}
	return ""
}
