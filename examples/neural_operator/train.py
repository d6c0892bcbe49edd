import numpy as np
import torch
from fno import FNO
from heat import problems

STEPS = 300
torch.manual_seed(0)
model = FNO()
optimizer = torch.optim.Adam(model.parameters(), 0.02)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
for step in range(STEPS):
    before, after = map(torch.from_numpy, problems(8, 32, 32, seed=step))
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(model(before), after).backward()
    optimizer.step()
    schedule.step()

torch.save(model.state_dict(), "fno.pt")
np.save("field.npy", before[:1].numpy())
