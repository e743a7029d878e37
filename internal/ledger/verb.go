package ledger

// Verb says what a request does. It is the request's first letter. The functions in claim.go and
// request.go that build the requests say what each verb is for.
type Verb byte

// The verbs of the script for locking; see lua/verbs.lua.
const (
	VerbAcquire  Verb = 'A'
	VerbSwap     Verb = 'S'
	VerbRaise    Verb = 'T'
	VerbRenew    Verb = 'N'
	VerbRelease  Verb = 'R'
	VerbMove     Verb = 'B'
	VerbRevoke   Verb = 'V'
	VerbAnnounce Verb = 'O'

	VerbForceRevoke Verb = 'F'
)

// These travel in place of a verb where the script may try a shortcut, for one name or for several.
const (
	acquireOne, acquireAll Verb = 'a', 'g'
	releaseOne, releaseAll Verb = 'r', 'd'
	renewOne               Verb = 'n'
)

// The verbs of the script for upkeep.
const (
	VerbProbe   Verb = 'P'
	VerbInspect Verb = 'I'
	VerbList    Verb = 'L'
	VerbSweep   Verb = 'W'
	VerbStamp   Verb = 'Q'
	VerbAdmit   Verb = 'E'
	VerbLimits  Verb = 'M'
	VerbNotes   Verb = 'X'
	VerbRetire  Verb = 'Y'
	VerbInherit Verb = 'C'
	VerbCopy    Verb = 'K'
	VerbShorten Verb = 'U'
	VerbGroup   Verb = 'G'
	VerbRestart Verb = 'Z'
)

// Upkeep reports whether the verb is one of the script for upkeep.
func (v Verb) Upkeep() bool {
	switch v {
	case VerbAcquire, VerbSwap, VerbRaise, VerbRenew, VerbRelease, VerbMove, VerbRevoke, VerbForceRevoke, VerbAnnounce:
		return false
	}
	return true
}

// verbNames has what the Lua calls each, as in ${verb.acquire}.
var verbNames = map[string]Verb{
	"acquire": VerbAcquire, "acquireOne": acquireOne, "acquireAll": acquireAll,
	"release": VerbRelease, "releaseOne": releaseOne, "releaseAll": releaseAll,
	"renew": VerbRenew, "renewOne": renewOne,
	"swap": VerbSwap, "raise": VerbRaise, "move": VerbMove, "revoke": VerbRevoke, "forceRevoke": VerbForceRevoke, "announce": VerbAnnounce,

	"probe": VerbProbe, "inspect": VerbInspect, "list": VerbList, "sweep": VerbSweep,
	"stamp": VerbStamp, "admit": VerbAdmit, "limits": VerbLimits, "notes": VerbNotes,
	"retire": VerbRetire, "inherit": VerbInherit, "copy": VerbCopy, "shorten": VerbShorten,
	"group": VerbGroup, "restart": VerbRestart,
}
