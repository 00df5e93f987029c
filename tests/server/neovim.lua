-- Run by neovim.rs, which checks the files that this saves. An error makes Neovim exit with 1.

local function wait(what, condition)
  assert(vim.wait(60000, condition, 10), "gave up waiting for " .. what)
end

local function diagnostic(file, rule, words)
  return vim.iter(vim.diagnostic.get(vim.fn.bufadd(file))):find(function(it)
    return it.code == rule and it.message:find(words, 1, true) ~= nil
  end)
end

local function renamed_rule()
  return diagnostic("exception.yaml", "exception-unknown-rule", "no rule `host-network`")
end

vim.cmd.edit("exception.yaml")
wait("a finding on opening", function()
  return diagnostic("exception.yaml", "missing-exception-expiry", "no expiry")
end)
assert(not renamed_rule())

vim.cmd.edit("policy.yaml")
vim.fn.search("name: host-network")
vim.cmd.normal("As")
wait("the unsaved rename to flag the exception", renamed_rule)
vim.cmd.write()

vim.cmd.edit("exception.yaml")
local found = renamed_rule()
local underlined = vim.api.nvim_buf_get_text(0, found.lnum, found.col, found.end_lnum, found.end_col, {})[1]
assert(underlined == "host-network", underlined)
vim.api.nvim_win_set_cursor(0, { found.lnum + 1, found.col })
vim.lsp.buf.code_action({
  apply = true,
  filter = function(action)
    return vim.startswith(action.title, "Name ") and action.diagnostics[1].message == found.message
  end,
})
wait("the quick fix to clear the finding", function()
  return not renamed_rule()
end)
vim.cmd.write()
