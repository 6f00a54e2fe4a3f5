-- Runs before the site's rules. It is given the functions that keep a line for the user and for the log.
local tell, note = ...

local function formatting(keep)
    return function(format, ...)
        local is_formatted, line = pcall(string.format, format, ...)
        keep(is_formatted and line or tostring(format))
    end
end

slurm.log_user = formatting(tell)
slurm.user_msg = slurm.log_user
slurm.log_info = formatting(note)
slurm.log_error = slurm.log_info
slurm.log_verbose = function() end
for _, level in ipairs({ "", "2", "3", "4" }) do
    slurm["log_debug" .. level] = slurm.log_verbose
end

local function absent(name)
    return function()
        error(name .. " is not available: rules cannot reach files or programs", 2)
    end
end

local function only(library, kept)
    return setmetatable(kept, {
        __index = function(_, name)
            return absent(library .. "." .. tostring(name))
        end,
    })
end

os = only("os", { time = os.time, date = os.date, clock = os.clock, difftime = os.difftime })
io = only("io", {})
for _, name in ipairs({ "dofile", "load", "loadfile", "require" }) do
    _G[name] = absent(name)
end
print = function(first)
    note(tostring(first))
end
warn = print
unpack = table.unpack
