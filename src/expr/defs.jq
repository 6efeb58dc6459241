# Loaded after jaq's own definitions, to match jq where they differ and to add what they lack.

def isnan: type == "number" and . < -infinite;
def isnormal: isfinite and . != 0 and (isnan | not);

# Later paths go first, so that removing one item does not shift the next.
def delpaths($paths):
  reduce ($paths | unique | reverse[]) as $path (.;
    if $path == [] then null
    elif getpath($path[:-1]) == null then .
    else getpath($path) |= empty end);
def del(f): delpaths([path(f)]);

def from_entries:
  reduce .[] as $entry ({};
    . + {($entry | .key // .k // .name // .Name // .K // .Key | tostring):
         ($entry | if has("value") then .value elif has("v") then .v else .Value end)});
def with_entries(f): to_entries | map(f) | from_entries;

def join($separator):
  reduce .[] as $item (null;
    if . == null then "" else . + $separator end + ($item | if . == null then "" else tostring end))
  // "";

def tonumber:
  if type == "number" then .
  else first(strings | sub("^(?<sign>-?)\\+?0*(?<digit>[0-9])"; .sign + .digit) | fromjson? | numbers)
    // error("cannot use \(if type == "string" and length <= 80 then tojson else "this \(type)" end) as a number") end;

def IN(values): . as $value | any(values; . == $value);
def IN(source; values): any(source | IN(values); .);
def INDEX(rows; key): reduce rows as $row ({}; .[$row | key | tostring] = $row);
def INDEX(key): INDEX(.[]; key);
def JOIN($index; rows; key): rows | [., $index[key]];
def JOIN($index; rows; key; pair): JOIN($index; rows; key) | pair;
def JOIN($index; key): [JOIN($index; .[]; key)];
def leaf_paths: paths(scalars);
def bsearch($wanted): (map(select(. < $wanted)) | length) as $at | if $at < length and .[$at] == $wanted then $at else -1 - $at end;

def tostream:
  def events($path):
    if (type == "array" or type == "object") and length > 0 then
      keys_unsorted as $keys | ($keys[] as $key | .[$key] | events($path + [$key])), [$path + $keys[-1:]]
    else [$path, .] end;
  events([]);
def fromstream(events):
  foreach events as $event ({};
    if .whole then {} end
    | .whole = (($event[0] | length) + ($event | length) == 2)
    | if ($event | length) == 2 then .value |= setpath($event[0]; $event[1]) end;
    select(.whole).value);

def @csv: map(if type == "string" then "\"" + (split("\"") | join("\"\"")) + "\"" end) | join(",");
def @tsv:
  map(if type == "string" then
    split("\\") | join("\\\\") | split("\t") | join("\\t") | split("\n") | join("\\n") | split("\r") | join("\\r")
  end) | join("\t");

def short_format_($format): if ($format | length) > 1000 then error("the date format is too long") end;
def strftime($format): short_format_($format) | strftime_($format);
