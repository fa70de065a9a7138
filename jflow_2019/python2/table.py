"""What Python 2 had that Python 3 lacks or does otherwise. Only Python 2 code sees any of it."""

from __future__ import annotations

from jflow_2019.table import by_name

LIBRARY = "jflow_2019.python2.library"
"""The package in which `modules.py` makes the modules of `MODULES`."""

_FUNCTIONS = """
    apply basestring chr cmp eval execfile filter input intern map max min open ord range raw_input
    reduce reload round sorted unichr xrange zip StandardError
"""
BUILTINS = {name: name for name in _FUNCTIONS.split()}
BUILTINS |= {"long": "int", "unicode": "str", "file": "file", "buffer": "memoryview"}
"""For each built-in name, what `runtime.py` calls its old value."""

CONSTRUCTORS = {"str": "new_str", "bytes": "new_bytes", "unicode": "new_unicode"}
"""The same, for types that need another value where they are called."""

SPECIAL_METHODS = {"next", "__nonzero__", "__cmp__", "__eq__", "__str__", "__repr__"}

RENAMED_MEMBERS = {
    **{f"func_{x}": f"__{x}__" for x in ("name", "code", "defaults", "closure", "globals", "doc")},
    **{f"view{x}": x for x in ("keys", "values", "items")},
    **{"func_dict": "__dict__", "im_func": "__func__", "im_self": "__self__"},
    **{"next": "__next__", "has_key": "__contains__", "xreadlines": "__iter__"},
}
REMOVED_MEMBERS = {
    *RENAMED_MEMBERS,
    *("iterkeys", "itervalues", "iteritems", "im_class", "message", "decode", "encode", "getcwdu"),
}
"""Attributes that `members.py` finds for any object that lacks them."""

METHODS = {
    "builtins:object": "keys=listed values=listed items=listed",
    "builtins:list": "sort",
    "builtins:str": """
        encode join translate split=taking_text replace=taking_text startswith=taking_text
    """,
    "builtins:bytes": "decode",
    "codecs:StreamReaderWriter": "write=taking_text",
    "codecs:StreamWriter": "write=taking_text",
    "socket:socket": "send=taking_bytes sendall=taking_bytes recv=giving_bytes",
    "io:IOBase": "read readline=giving_text readlines=giving_text write",
    "re:Pattern": """
        match=on_pattern search=on_pattern sub=on_pattern findall=on_pattern split=on_pattern
    """,
    "subprocess:Popen": "communicate=giving_text",
    "tarfile:TarFile": "extractfile=giving_file",
    "tempfile:_TemporaryFileWrapper": "read write",
    "zipfile:ZipFile": "open=giving_file read=giving_bytes",
    "_hashlib:HASH": "update=taking_bytes",
    "google.protobuf.message:Message": """
        ParseFromString=taking_bytes SerializeToString=giving_bytes
    """,
    "os": "fdopen",
    "posixpath": "join=taking_text",
    "numpy": "divide load=load_array frombuffer=taking_bytes",
    "jflow.client.session:Session": "run=giving_bytes",
    "jflow.train.managed.monitored:_MonitoredSession": "run=giving_bytes",
    "jflow.graph.tensor:Tensor": "eval=giving_bytes",
    "jflow.graph.eager:WithValue": "numpy=giving_bytes",
    "jflow.estimator.estimator:Estimator": "predict=yielding_bytes",
    "jflow": "py_func train.BytesList gfile.GFile gfile.FastGFile=GFile gfile.Open=GFile",
}
"""The methods of a class, or the functions of a module, and what in `members.py` calls each."""

TAKING_TEXT = {"split", "replace", "startswith"}
"""Those that differ only when they are given bytes."""

CHANGED_METHODS = by_name(METHODS)

_HASHES = "md5 sha1 sha224 sha256 sha384 sha512"
_PICKLE = "*=pickle: load=.pickles:load loads=.pickles:loads Unpickler=.pickles:Unpickler"
_TYPES = {
    **{"Int": "int", "Long": "int", "Float": "float", "Boolean": "bool", "Complex": "complex"},
    **{"String": "str", "Unicode": "str", "List": "list", "Tuple": "tuple", "Dict": "dict"},
    **{"Dictionary": "dict", "Type": "type", "Class": "type", "Object": "object", "Slice": "slice"},
}
_STRING_FUNCTIONS = "lower upper split rsplit strip lstrip rstrip replace find rfind count zfill"

MODULES = {
    "__builtin__": "*=builtins: "
    + " ".join(f"{name}=.runtime:{old}" for name, old in BUILTINS.items()),
    "BaseHTTPServer": "*=http.server:",
    "ConfigParser": "*=configparser: ConfigParser SafeConfigParser=.standard:ConfigParser",
    "Cookie": "*=http.cookies:",
    "HTMLParser": "*=html.parser:",
    "Queue": "*=queue:",
    "SimpleHTTPServer": "*=http.server:",
    "SocketServer": "*=socketserver:",
    "StringIO": "StringIO=.files:StringIO",
    "Tkinter": "*=tkinter:",
    "UserDict": "UserDict=collections:UserDict DictMixin=collections.abc:MutableMapping",
    "UserList": "UserList=collections:UserList",
    "anydbm": "*=dbm:",
    "cPickle": _PICKLE,
    "cStringIO": "StringIO=.files:StringIO",
    "commands": "getoutput=subprocess:getoutput getstatusoutput=subprocess:getstatusoutput",
    "cookielib": "*=http.cookiejar:",
    "copy_reg": "*=copyreg:",
    "exceptions": "*=builtins: StandardError=builtins:Exception",
    "htmlentitydefs": "*=html.entities:",
    "httplib": "*=http.client:",
    "md5": "new=~hashlib:md5 md5=~hashlib:md5",
    "sets": "Set=builtins:set ImmutableSet=builtins:frozenset",
    "thread": "*=_thread:",
    "urllib2": "*=urllib.request: *=urllib.error: *=urllib.parse:",
    "urlparse": "*=urllib.parse:",
    "xmlrpclib": "*=xmlrpc.client:",
    # Those below still exist.
    "base64": "b64encode=~ b64decode=~ urlsafe_b64encode=~ urlsafe_b64decode=~",
    "bz2": "BZ2File",
    "codecs": "getreader getwriter open=.standard:open_encoded",
    "gzip": "open=.standard:open_gzip GzipFile",
    "hashlib": " ".join(f"{name}=~" for name in _HASHES.split()),
    "itertools": """
        izip=builtins:zip imap=builtins:map ifilter=builtins:filter
        izip_longest=zip_longest ifilterfalse=filterfalse
    """,
    "json": "dump dumps",
    "math": "floor ceil",
    "operator": "div=.operators:divide idiv=.operators:divide_in_place",
    "pickle": _PICKLE,
    "random": "choice randint randrange sample shuffle",
    "re": "match search sub split findall",
    "string": "join letters=ascii_letters lowercase=ascii_lowercase uppercase=ascii_uppercase "
    + "atoi=builtins:int atol=builtins:int atof=builtins:float maketrans=builtins:str.maketrans "
    + " ".join(f"{name}=builtins:str.{name}" for name in _STRING_FUNCTIONS.split()),
    "struct": "pack=~ unpack=~ unpack_from=~",
    "subprocess": "check_output",
    "sys": "maxint=maxsize setdefaultencoding exc_clear",
    "tempfile": "TemporaryFile",
    "types": " ".join(f"{old}Type=builtins:{new}" for old, new in _TYPES.items())
    + " StringTypes=.runtime:basestring FileType=.files:file",
    "urllib": "*=urllib.request: *=urllib.parse: *=urllib.error:",
    "zlib": "compress=~ decompress=~ crc32=~ adler32=~",
}
"""Modules that are gone or have changed, in the notation of `jflow_2019/table.py`.

A bare name is in `standard.py`, and a module that starts with a dot is in this package. A function
after `~`, which is by default the module's own, also takes text for bytes.
"""
