//go:build unix

package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// wrapping is what a file can leave around a value, and the words by which a refusal names it.
type wrapping struct{ before, after, cause string }

func (w wrapping) around(value string) string { return w.before + value + w.after }

var wrappings = map[string]wrapping{
	"CRLF":          {"", "\r", "carriage return"},
	"BOM":           {"\ufeff", "", "byte-order mark"},
	"spaces":        {" ", "\t ", "white space"},
	"double quotes": {`"`, `"`, "quote"},
	"single quotes": {`'`, `'`, "quote"},
	"all":           {"\ufeff \"", "\" \r\n", "carriage return"},
}

func TestSettingsAreReadAsTheyWereMeant(t *testing.T) {
	t.Parallel()
	ca := bedtest.CA(t)
	own := bedtest.Issue(t, ca)
	m := rig.New(t, 1, usualTTL, testbed.WithMutualTLS(ca, byIP), testbed.WithPassword("hunter2")).Masters[0]
	url, password := "rediss://"+m.TLSAddr(), fileWith(t, "hunter2")
	settings := map[string]string{
		"masters": url, "max-ttl": "10", "address-lag": "30s", "round-timeout": "2", "best-effort": "false",
		"cacert": ca.CertFile, "cert": own.CertFile, "key": own.KeyFile, "password-file": password, "sni": byIP,
	}
	for form, w := range wrappings {
		t.Run(form, func(t *testing.T) {
			inVariables := newCLI(t).with("SHELL="+w.around("/bin/sh"), "REDLOCK_SENTINEL_PASSWORD_FILE="+w.around(""))
			flags := []string{"ready", w.around(url), "-w", w.around("5")}
			for flag, value := range settings {
				variable := "REDLOCK_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
				inVariables = inVariables.with(variable + "=" + w.around(value))
				flags = append(flags, "--"+flag+"="+w.around(value))
			}
			newCLI(t).exits(0, flags...)
			stdout, _ := inVariables.exits(0, "run", "job", "--label", w.around("web 1"), "--permits", w.around("2"),
				"-E", w.around("9"), "--verbose="+w.around("true"), "-c", "redlock status --json job")
			assert.Contains(t, stdout, `"label":"web 1"`)
			assert.Contains(t, stdout, `"permits":2`)
		})
	}
}

func TestAWrappedPrefixOrNameRunsNoJobBesideAHolder(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, usualTTL)
	for form, w := range wrappings {
		t.Run(form, func(t *testing.T) {
			// Best effort needs no quarantine, so any prefix that is accepted gives a lock at once.
			c := newCLI(t, r.Addrs()...).with(bestEffortVar + "=1")
			for _, refused := range []struct {
				setting string
				*process
			}{
				{prefixVar, c.with(prefixVar+"="+w.around("app:")).start("run", "-n", "job", "echo", "ran")},
				{prefixVar, c.with(prefixVar+"="+w.around("")).start("run", "-n", "job", "echo", "ran")},
				{"--prefix", c.start("run", "--prefix", w.around("app:"), "-n", "job", "echo", "ran")},
				{"name", c.start("run", "-n", w.around("job"), "echo", "ran")},
				{"name", c.start("status", w.around("job"))},
				{"name", c.start("revoke", w.around("job"))},
			} {
				stdout, stderr := refused.exits(64)
				assert.Empty(t, stdout)
				assert.Regexp(t, "^redlock: .*"+refused.setting+".*"+w.cause+".*\n$", stderr)
			}
		})
	}
}

func TestOtherTracesOfAFileInAPrefixOrNameAreRefused(t *testing.T) {
	t.Parallel()
	c := newCLI(t, rig.New(t, 1, usualTTL).Addrs()...).with(bestEffortVar + "=1")
	for p, want := range map[*process]string{
		c.start("run", "app\r:job", "true"):                             "carriage return",
		c.start("run", `"app":job`, "true"):                             "quote",
		c.with(prefixVar+"=app: # ours").start("run", "job", "true"):    "comment",
		c.with("\ufeff"+prefixVar+"=app:").start("run", "job", "true"):  prefixVar + ".*byte-order mark",
		c.with(prefixVar+" =app:").start("run", "job", "true"):          prefixVar + ".*white space",
		c.with("\ufeff"+bestEffortVar+"=0").start("run", "job", "true"): bestEffortVar + ".*twice",
	} {
		_, stderr := p.exits(64)
		assert.Regexp(t, want, stderr)
	}
}

func TestTextThatIsMeantStaysAsItIs(t *testing.T) {
	t.Parallel()
	c := newCLI(t, rig.New(t, 1, usualTTL).Addrs()...)
	const name = `Ann's build #2 of "it"`
	stdout, _ := c.exits(0, "run", name, "-c", `'printenv' 'REDLOCK_NAME'`)
	assert.Equal(t, name+"\n", stdout)
	stdout, _ = c.exits(0, "run", "job", "printf", "%s", " 'a'\r")
	assert.Equal(t, " 'a'\r", stdout)
	c.exits(127, "run", "job", "-c", `'echo ran'`)
	c.with(prefixVar+"=app:\r").exits(0, "run", "--prefix=", "job", "true")
}

func TestAnOperatorReachesAWrappedNameThatIsInUse(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, shortTTL)
	_, err := r.Client().Lock(rig.Context(t), "job\r", redlock.Label("old"))
	require.NoError(t, err)
	c := newCLI(t, r.Addrs()...)
	stdout, _ := c.exits(0, "status", "job\r")
	assert.Contains(t, stdout, "old")
	c.exits(0, "revoke", "job\r")
}

func TestTheFirstVariableOfAFileWithAByteOrderMarkCounts(t *testing.T) {
	t.Parallel()
	addr := rig.New(t, 1, usualTTL).Addrs()[0]
	stdout, _ := newCLI(t).with("\ufeff"+mastersVar+"="+addr).exits(0, "run", "job", "env", "-u", mastersVar)
	assert.NotContains(t, stdout, addr)
}

func TestFilesAreReadAsEditorsSaveThem(t *testing.T) {
	t.Parallel()
	const password = "hünter2"
	ca := bedtest.CA(t)
	own := bedtest.Issue(t, ca)
	m := rig.New(t, 1, usualTTL, testbed.WithMutualTLS(ca, byIP), testbed.WithPassword(password)).Masters[0]
	crlf := strings.NewReplacer("\n", "\r\n").Replace
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(text string) string {
			encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(crlf(text))
			require.NoError(t, err)
			return encoded
		}
	}
	// Each file of a bundle brings its own mark.
	marked := strings.NewReplacer("-----BEGIN", "\ufeff-----BEGIN", password, "\ufeff"+password).Replace
	indented := func(text string) string { return "  " + strings.ReplaceAll(text, "\n", " \n  ") }
	for form, save := range map[string]func(string) string{
		"CRLF": crlf, "BOM": marked, "spaces": indented, "UTF-16LE": utf16(unicode.LittleEndian), "UTF-16BE": utf16(unicode.BigEndian),
	} {
		t.Run(form, func(t *testing.T) {
			bundle := fileWith(t, save(textOf(t, bedtest.CA(t).CertFile)+textOf(t, ca.CertFile)))
			pair := fileWith(t, save(textOf(t, own.CertFile)+textOf(t, own.KeyFile)))
			newCLI(t, "rediss://"+m.TLSAddr()).exits(0, "run", "--cacert", bundle, "--cert", pair, "--key", pair,
				"--password-file", fileWith(t, save(password+"\n")), "job", "true")
		})
	}
}

func TestQuotesInAPasswordFileCountAndAreNamedIfRefused(t *testing.T) {
	t.Parallel()
	const password = "'hunter\xff'"
	c := newCLI(t, rig.New(t, 1, usualTTL, testbed.WithPassword(password)).Addrs()...)
	_, stderr := c.exits(3, "run", "--password-file", fileWith(t, password), "job", "-c", "exit 3")
	assert.Empty(t, stderr)

	c = c.with("REDLOCK_PASSWORD_FILE=" + fileWith(t, `"`+password+`"`))
	for p, status := range map[*process]int{c.start("run", "job", "true"): 64, c.start("doctor"): 69} {
		stdout, stderr := p.exits(status)
		assert.Regexp(t, "REDLOCK_PASSWORD_FILE.*in quotes", stderr)
		assert.NotContains(t, stdout+stderr, "hunter")
	}
}

func TestQuotesAndCommentsAmongMastersAreNamedAndShowNoPassword(t *testing.T) {
	t.Parallel()
	url := "redis://:hunter2@" + bedtest.Master(t).Addr()
	for _, list := range []string{`"` + url, `"` + url + `","` + url + `"`, `'` + url + `' # ours`} {
		_, stderr := newCLI(t, list).exits(64, "doctor")
		assert.Contains(t, stderr, "quote")
		assert.NotContains(t, stderr, "hunter")
	}
	_, stderr := newCLI(t, url+" # ours").exits(64, "doctor")
	assert.Contains(t, stderr, "comment")
	_, stderr = newCLI(t, url).exits(64, "status", `"`+url+`"`)
	assert.Contains(t, stderr, "a master's URL")
	assert.NotContains(t, stderr, "hunter")
}
