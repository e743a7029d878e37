package master

import (
	"errors"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// schemes gives go-redis's name for each scheme.
var schemes = map[string]string{"redis": "redis", "rediss": "rediss", "valkey": "redis", "valkeys": "rediss", "unix": "unix"}

// Parse reads a master's URL or host:port. No error repeats any part of it but the name of
// an option, since a malformed URL can have its password almost anywhere.
func (a Access) Parse(address string) (Source, error) {
	address = strings.TrimSpace(address)
	scheme, rest, found := strings.Cut(address, "://")
	if !found {
		if _, _, err := net.SplitHostPort(address); err != nil || strings.ContainsAny(address, "@/?#, ") {
			return Source{}, errors.New("it is neither host:port nor a URL such as redis://user:password@host:port")
		}
		scheme, rest = "redis", address
	}
	scheme, group, _ := strings.Cut(strings.ToLower(scheme), "+")
	scheme, known := schemes[scheme]
	grouped := scheme != "unix" && (group == "sentinel" || group == "cluster")
	if !known || group != "" && !grouped {
		return Source{}, errors.New("its scheme is none of redis, rediss, valkey and valkeys, which take +sentinel or +cluster, and unix")
	}
	var moreHosts []string
	if grouped {
		rest, moreHosts = cutHosts(rest)
	}
	address = scheme + "://" + rest
	if err := checkURL(address); err != nil {
		return Source{}, err
	}
	for _, host := range moreHosts {
		if _, port, err := net.SplitHostPort(host); err != nil || port == "" || checkURL("redis://"+host) != nil {
			return Source{}, errors.New("one of its hosts is not host:port")
		}
	}
	source, err := a.parseURL(address, group, moreHosts)
	source.loginAdvice = a.loginAdvice(group)
	return source, err
}

func (a Access) parseURL(address, group string, moreHosts []string) (Source, error) {
	u, _ := url.Parse(address) // checkURL has passed it
	u.RawQuery = without(familyOption, u.RawQuery)
	switch query := u.Query(); {
	case group == "sentinel":
		return a.parseSentinels(u, moreHosts)
	case query.Has("password") || query.Has("username"):
		return Source{}, errors.New("only a Sentinel URL takes username= and password=: put them before the host, as in redis://user:password@host")
	case group == "cluster":
		return a.parseCluster(u, moreHosts)
	}
	return a.parseServer(u)
}

func (a Access) parseServer(u *url.URL) (Source, error) {
	options, err := parseWith(redis.ParseURL, *u)
	if err != nil {
		return Source{}, err
	}
	options.TLSConfig, err = a.secure(options.TLSConfig)
	if err != nil {
		return Source{}, err
	}
	options.CredentialsProvider = loginOf(options.Username, options.Password, options.AuthEmptyPassword, a.Password)
	return addressSource(*options, nil), nil
}

func (a Access) parseCluster(u *url.URL, moreHosts []string) (Source, error) {
	options, err := parseWith(redis.ParseClusterURL, *u)
	if err != nil {
		return Source{}, err
	}
	options.TLSConfig, err = a.secure(options.TLSConfig)
	if err != nil {
		return Source{}, err
	}
	options.Addrs = append(options.Addrs, moreHosts...)
	options.CredentialsProvider = loginOf(options.Username, options.Password, options.AuthEmptyPassword, a.Password)
	return clusterSource(options)
}

func (a Access) parseSentinels(u *url.URL, moreHosts []string) (Source, error) {
	ownHosts, err := cutVerifyNodeHost(u)
	if err != nil {
		return Source{}, err
	}
	options, err := parseWith(redis.ParseFailoverURL, *u)
	if err != nil {
		return Source{}, err
	}
	if ownHosts {
		options.TLSConfig.ServerName = "" // crypto/tls then takes the host that is dialled
	}
	options.TLSConfig, err = a.secure(options.TLSConfig)
	if err != nil {
		return Source{}, err
	}
	options.SentinelAddrs = append(options.SentinelAddrs, moreHosts...)
	options.CredentialsProvider = loginOf(options.Username, options.Password, options.AuthEmptyPassword, a.Password)
	sentinelLogin := loginOf(options.SentinelUsername, options.SentinelPassword, options.SentinelAuthEmptyPassword, a.SentinelPassword)
	return sentinelSource(options, sentinelLogin, nil)
}

// cutVerifyNodeHost takes out of a Sentinel URL the option that go-redis knows only for a Cluster.
func cutVerifyNodeHost(u *url.URL) (set bool, err error) {
	const option = "tls_verify_node_host"
	query := u.Query()
	if !query.Has(option) {
		return false, nil
	}
	set, err = strconv.ParseBool(query.Get(option))
	if err != nil || u.Scheme != "rediss" {
		return false, errors.New(option + " is true or false, and needs a URL with TLS, such as rediss+sentinel://")
	}
	u.RawQuery = without(option, u.RawQuery)
	return set, nil
}

// cutHosts takes all but the first host out of user:password@host1,host2/db?query.
func cutHosts(rest string) (withFirst string, others []string) {
	end := strings.IndexAny(rest+"/", "/?#")
	start := strings.LastIndex(rest[:end], "@") + 1
	hosts := strings.FieldsFunc(rest[start:end], func(r rune) bool { return r == ',' })
	if len(hosts) == 0 {
		return rest, nil
	}
	return rest[:start] + hosts[0] + rest[end:], hosts[1:]
}

const escapeAdvice = "percent-encode any / ? # % @ & + ; or space in a password"

// checkURL refuses what go-redis would read as some other address than was meant.
func checkURL(address string) error {
	u, err := url.Parse(address)
	if err != nil {
		return errors.New("it is not a valid URL: check the port, and " + escapeAdvice)
	}
	// go-redis would skip such an option, and what is left of a password could be shown as an address or an option.
	if _, err := url.ParseQuery(u.RawQuery); err != nil {
		return errors.New("its query has a ; or a stray %: put & between options, and " + escapeAdvice)
	}
	firstKey, _, _ := strings.Cut(u.RawQuery, "=")
	switch {
	case hasStrayPassword(u):
		return errors.New("it has password= in the wrong place: put a ? before the first option, and & between options")
	case u.Scheme == "unix" && (u.Host != "" || u.Fragment != "" || strings.Contains(u.Path, "@/")):
		return errors.New("a socket's URL is unix:///path or unix://user:password@/path; " + escapeAdvice)
	case u.Scheme == "unix":
		return nil
	case u.Fragment != "" || strings.Contains(u.Path+firstKey, "@"):
		return errors.New("it has a # or a stray @: " + escapeAdvice)
	case u.Hostname() == "":
		return errors.New("it names no host")
	case strings.Contains(u.Host, ","):
		return errors.New("it names several hosts: give each master a URL of its own")
	case strings.Contains(u.Hostname(), ":") && !strings.HasPrefix(u.Host, "["):
		return errors.New("its host has a stray colon: an @ must follow a password, and an IPv6 address needs brackets")
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) {
		return errors.New("its port is not between 1 and 65535")
	}
	return nil
}

// hasStrayPassword reports whether a slip has made a password part of an address or a name, which messages show.
func hasStrayPassword(u *url.URL) bool {
	query := u.Query()
	shown := slices.Concat([]string{u.User.Username(), u.Host, u.Path}, query["master_name"], query["addr"])
	return slices.ContainsFunc(shown, func(text string) bool { return strings.Contains(text, "password=") })
}
